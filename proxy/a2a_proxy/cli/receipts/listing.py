"""`a2a-proxy receipts list` and `tail`"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.receipts.common import (
    Agent,
    AsJson,
    Caller,
    Context,
    Limit,
    NoArchive,
    Outcome,
    Party,
    RequestId,
    Since,
    Task,
    Txn,
    Until,
    User,
    parse_filter,
    print_lines,
)
from a2a_proxy.cli.storage import archive_to_read, with_store
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.archive.bucket import Bucket
    from a2a_proxy.config.models import Config
    from a2a_proxy.receipts.filter import Filter
    from a2a_proxy.store.base import Store


POLL_SECONDS = 0.25


def list_(
    config: ConfigOption = DEFAULT_CONFIG,
    caller: Caller = "",
    party: Party = "",
    agent: Agent = "",
    user: User = "",
    txn: Txn = "",
    task: Task = "",
    context: Context = "",
    request: RequestId = "",
    outcome: Outcome = "",
    since: Since = "",
    until: Until = "",
    limit: Limit = 50,
    no_archive: NoArchive = False,
    as_json: AsJson = False,
) -> None:
    """Print receipts, newest first."""
    wanted = parse_filter(
        caller=caller,
        party=party,
        agent=agent,
        user=user,
        txn=txn,
        task=task,
        context=context,
        request=request,
        outcome=outcome,
        since=since,
        until=until,
    )

    settings = loaded(config).config
    wanted = _with_names(wanted, settings)

    async def find(store: "Store") -> list[dict[str, Any]]:
        return await _newest(store, await archive_to_read(store, settings, no_archive), wanted, limit + 1)

    found = with_store(settings, find)
    _printer(as_json)(found[:limit])
    if not found:
        typer.echo("No receipts match.", err=True)
    elif len(found) > limit:
        typer.echo(f"These are the newest {limit}; --limit shows more.", err=True)


def tail(
    config: ConfigOption = DEFAULT_CONFIG,
    caller: Caller = "",
    party: Party = "",
    agent: Agent = "",
    user: User = "",
    txn: Txn = "",
    task: Task = "",
    context: Context = "",
    request: RequestId = "",
    outcome: Outcome = "",
    since: Since = "",
    limit: Limit = 10,
    follow: Annotated[
        bool, typer.Option("-f", "--follow/--no-follow", help="Keep printing new receipts.")
    ] = True,
    no_archive: NoArchive = False,
    as_json: AsJson = False,
) -> None:
    """Print the newest receipts, then each new one until Ctrl-C."""
    import asyncio

    from a2a_proxy.receipts.query import MAX_LIMIT, as_meant
    from a2a_proxy.receipts.tail import Tail

    wanted = parse_filter(
        caller=caller,
        party=party,
        agent=agent,
        user=user,
        txn=txn,
        task=task,
        context=context,
        request=request,
        outcome=outcome,
        since=since,
    )
    show, settings = _printer(as_json, follow), loaded(config).config
    wanted = _with_names(wanted, settings)

    async def watch(store: "Store") -> None:
        following = Tail(store, await as_meant(store, wanted))
        if follow:
            await following.skip_stored()
        bucket = await archive_to_read(store, settings, no_archive)
        found = (await _newest(store, bucket, wanted, limit))[::-1]
        show(found)
        following.skip(found)
        failing = False
        while follow:
            try:
                found, failing = await following.arrivals(), False
            except Refusal as refusal:
                if not failing:
                    typer.echo(f"{refusal} (still following)", err=True)
                found, failing = [], True
            show(found)
            await asyncio.sleep(0 if len(found) == MAX_LIMIT else POLL_SECONDS)

    with_store(settings, watch)


def _with_names(wanted: "Filter", config: "Config") -> "Filter":
    """Lets --party find the names in the config and the registry file."""
    from a2a_proxy.config.errors import ConfigError
    from a2a_proxy.config.registry_file import load_registry

    try:
        records = load_registry(config.registry.file) if wanted.party and config.registry.file else ()
    except ConfigError as error:
        fail(str(error), 2)
    wanted = wanted.with_names((agent.did, agent.name) for agent in config.agents.values())
    return wanted.with_names((record.did, record.name) for record in records)


async def _newest(
    store: "Store", bucket: "Bucket | None", wanted: "Filter", limit: int
) -> list[dict[str, Any]]:
    from a2a_proxy.archive.query import newest

    found = await newest(store, bucket, wanted, limit)
    return found if found or wanted.trimmed == wanted else await newest(store, bucket, wanted.trimmed, limit)


def _printer(as_json: bool, follow: bool = False) -> Callable[[list[dict[str, Any]]], None]:
    from a2a_proxy.receipts import display, lines

    if as_json:
        return lambda receipts: print_lines(lines.dumps(receipt).decode() for receipt in receipts)
    table = display.Table(display.RECEIPT_COLUMNS, display.USUAL_WIDTHS if follow else ())
    short = sys.stdout.isatty()
    return lambda receipts: print_lines(table.lines([display.receipt_row(each, short) for each in receipts]))
