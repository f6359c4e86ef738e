"""`a2a-proxy unblock`"""

from typing import Annotated

import typer

from a2a_proxy.cli.block import WHO
from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.options import blame
from a2a_proxy.cli.storage import with_trail


def command(who: Annotated[str, typer.Argument(help=WHO)], config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Lift a block on every replica."""
    from a2a_proxy.incidents import blocks, names

    with blame("WHO"):
        name = names.anybody(who)
    if not with_trail(loaded(config).config, lambda store, trail: blocks.remove(store, trail, name)):
        fail(f"{name} is not blocked. `a2a-proxy block --list` shows who is.")
    typer.echo(f"{name} is no longer blocked.")
