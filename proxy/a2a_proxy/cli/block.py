"""`a2a-proxy block`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.options import blame
from a2a_proxy.cli.storage import with_store, with_trail

if TYPE_CHECKING:
    from a2a_proxy.config.models import Config

WHO = "A DID, a wallet's address, or a name such as key:NAME or jwt:ISSUER#SUBJECT."


def command(
    who: Annotated[str | None, typer.Argument(help=WHO, show_default=False)] = None,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="The reason for the block. Only operators see it.")
    ] = "",
    period: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="TIME", help="How long to block, such as 2h. By default, until `unblock`."
        ),
    ] = None,
    lists: Annotated[bool, typer.Option("--list", help="List the active blocks.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Block a caller, a user or a peer.

    The block applies on every replica, and ends open streams.
    """
    if lists and (who is not None or reason or period is not None):
        fail("--list prints all blocks, and takes no WHO, --reason or --for.", 2)
    elif lists:
        _print_all(loaded(config).config)
    elif who is None:
        fail("Name whom to block, or pass --list.", 2)
    else:
        _block(config, who, reason.strip(), period)


def _block(path: Path, who: str, reason: str, period: str | None) -> None:
    from a2a_proxy.config import parse
    from a2a_proxy.incidents import blocks, names

    with blame("WHO"):
        name = names.anybody(who)
    with blame("--for"):
        seconds = None if period is None else parse.period(period.strip())
    config = loaded(path).config
    with blame("Nothing was blocked"):
        block = with_trail(config, lambda store, trail: blocks.add(store, trail, name, reason, seconds))
    typer.echo(f"{name} is blocked until {block.to_json()['until'] or '`a2a-proxy unblock`'}.")
    _warn_if_unknown(config, name)


def _warn_if_unknown(config: "Config", name: str) -> None:
    """A stranger may be blocked too, but the block of a mistyped DID would go unnoticed."""
    from a2a_proxy.config.errors import nearest
    from a2a_proxy.config.registry_file import load_registry

    if not (name.startswith("did:") and (file := config.registry.file) and not config.registry.url):
        return
    known = {each.did for each in load_registry(file)} | {each.did for each in config.agents.values()}
    if name not in known:
        near = name.startswith("did:web:") and nearest(name, known)
        hint = f"Did you mean {near}?" if near else "Check it against the log."
        typer.echo(f"warning: {file.name} does not list that DID. {hint}", err=True)


def _print_all(config: "Config") -> None:
    """Names are printed whole, so that they can be given to `unblock`."""
    from a2a_proxy.incidents import blocks
    from a2a_proxy.receipts.display import printable

    rows = [each.to_json() for each in with_store(config, blocks.listed)]
    if not rows:
        fail("Nobody is blocked.", 0)
    width = max(len(row["who"]) for row in rows)
    for row in [{name: name.upper() for name in rows[0]}, *rows]:
        line = f"{row['who']:{width}}  {row['since']:24}  {row['until'] or '-':24}  {row['reason']}"
        typer.echo(printable(line.rstrip()))
