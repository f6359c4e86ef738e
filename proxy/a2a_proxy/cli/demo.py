"""`a2a-proxy demo`"""

from typing import Annotated

import typer

from a2a_proxy.cli.common import fail


def command(
    keep: Annotated[bool, typer.Option("--keep", help="Keep running, and print the console's URL.")] = False,
) -> None:
    """Show three agents calling each other through proxies.

    Shows admitted calls, refused calls, and a user carried through the agents.
    Starts the agents and their proxies on free loopback ports, and leaves nothing behind.
    """
    import asyncio

    from a2a_proxy.demo.run import run
    from a2a_proxy.demo.stage import DemoError

    try:
        asyncio.run(run(keep))
    except (DemoError, OSError) as error:
        fail(str(error))
