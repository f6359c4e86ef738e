"""What an auditor does with a proxy's receipts, through the commands."""

import asyncio
import json

from tests.config.command import run


async def receipts(*arguments, code=0):
    """The command runs an event loop of its own."""
    result = await asyncio.to_thread(run, "receipts", *arguments)
    assert result.exit_code == code, result.output
    return result.stdout


async def exported(proxy):
    """The export's file and its receipts, once it verifies as signed by the proxy's agents."""
    file = proxy.directory / "export.jsonl"
    file.write_text(text := await receipts("export", "-c", proxy.path))
    await receipts("verify", file, *(f"--signer={proxy.did(name)}" for name in proxy.config["agents"]))
    return file, [line for line in map(json.loads, text.splitlines()) if line["type"] == "receipt"]


async def replayed(scene, task, code=0):
    files = [(await exported(proxy))[0] for proxy in (scene.outbound, scene.inbound)]
    text = await receipts("replay", *files, "--task", task, "--json", code=code)
    return [json.loads(line) for line in text.splitlines()]
