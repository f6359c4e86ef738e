"""`a2a-proxy discover`"""

import json
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlencode

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.send import FromOption

if TYPE_CHECKING:
    from a2a_proxy.cli.calling.local import Local

COLUMNS = ("NAME", "TRUST", "LIVE", "DID", "CAPABILITIES")


def command(
    capability: Annotated[str | None, typer.Argument(help="List only agents with this capability.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    sender: FromOption = None,
    query: Annotated[str | None, typer.Option(help="Words to search for in names and descriptions.")] = None,
    min_trust: Annotated[
        float | None, typer.Option(metavar="SCORE", help="The minimum trust score, from 0 to 100.")
    ] = None,
    live: Annotated[
        bool | None,
        typer.Option("--live/--all", help="List only live agents, or all.  [default: targets.require_live]"),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The number of agents on a page.")] = 20,
    page: Annotated[int, typer.Option(metavar="N", help="The page to print.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the registry's records as JSON.")] = False,
) -> None:
    """List the peers that a local agent may call, by trust score.

    Needs no running proxy.
    """
    from a2a_proxy.cli.calling import local
    from a2a_proxy.receipts.display import Table

    asked = {"capability": capability, "query": query, "min_trust": min_trust, "live": live}
    asked |= {"limit": limit, "page": page}
    try:
        path = "/discover?" + urlencode({name: value for name, value in asked.items() if value is not None})
    except UnicodeError:
        fail("The capability and --query must be UTF-8.", 2)

    async def ask(proxy: "Local") -> tuple[int, Any]:
        async with proxy.request("GET", path) as response:
            return response.status, await response.json()

    status, found = local.run(loaded(config), sender, ask)
    if status != 200:
        fail(found["error"]["message"], 2 if status == 400 else 1)
    if as_json:
        typer.echo(json.dumps(found))
        return
    for line in Table(COLUMNS).lines([_row(item) for item in found["items"]]):
        typer.echo(line)
    if found["more"]:
        typer.echo(f"There are more: --page {page + 1}.", err=True)
    elif not found["items"]:
        hint = "" if live is False else " --all lists those that are not live."
        typer.echo(f"No agent that `targets` allows matches.{hint}", err=True)


def _row(item: dict[str, Any]) -> list[object]:
    listed = item.get("capabilities")
    capabilities = ", ".join(map(str, listed)) if listed and isinstance(listed, list) else None
    return [
        item.get("name"),
        item.get("trustScore"),
        "yes" if item["isLive"] else "no",
        item["did"],
        capabilities,
    ]
