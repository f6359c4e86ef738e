"""Starts the demo's processes, makes its calls, and cleans up."""

import asyncio
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import typer

from a2a_proxy.demo.stage import Stage
from a2a_proxy.demo.story import Story

PICTURE = """\
Three plain A2A agents on loopback, each with a proxy beside it. Calls between proxies are signed both ways.

   Ann ──> [ proxy ] ═════> [ proxy ] ═════> [ proxy ]
               │                │                │
            planner           hotels          payments"""


async def run(keep: bool) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    typer.echo(PICTURE)
    with TemporaryDirectory(prefix="a2a-proxy-demo-") as folder:
        stage = Stage(Path(folder))
        try:
            async with aiohttp.ClientSession() as session:
                await stage.start(session)
                await Story(stage, session).tell()
            if not keep:
                typer.echo("\nNext: `a2a-proxy demo --keep` to look around, or `a2a-proxy init AGENT_URL`.")
                return
            typer.echo(f"\nThe console of hotels' proxy:  {stage.url('hotels', 'admin')}/")
            typer.echo(f"Configs, logs and receipts:    {folder}")
            typer.echo(
                f"Send a message of your own:    a2a-proxy send -c {stage.config('planner')} hotels Hello"
            )
            typer.echo("Press Ctrl-C to stop.")
            await stopping.wait()
        finally:
            stage.stop()
