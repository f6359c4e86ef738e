"""`a2a-proxy receipts replay`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, fail, loaded
from a2a_proxy.cli.receipts.common import (
    AsJson,
    Context,
    NoArchive,
    Signers,
    Task,
    parse_filter,
    parse_signers,
    print_lines,
    refuse_ids,
)
from a2a_proxy.cli.receipts.keys import Files, OptionalConfig, config_for
from a2a_proxy.cli.storage import archive_to_read, with_store
from a2a_proxy.wire.refusal import quoted

if TYPE_CHECKING:
    from a2a_proxy.receipts.query import Filter
    from a2a_proxy.store.base import Store


def replay(
    files: Files = None,
    config: OptionalConfig = None,
    task: Task = "",
    context: Context = "",
    request: Annotated[
        str, typer.Option(metavar="ID", help="Only the WebSocket with this X-Request-Id.")
    ] = "",
    signer: Signers = None,
    no_archive: NoArchive = False,
    as_json: AsJson = False,
) -> None:
    """Print a timeline of a task, a context or WebSockets, with both sides' receipts paired."""
    from a2a_proxy.receipts import display, lines
    from a2a_proxy.receipts.timeline import WebSockets, of_request, timeline

    refuse_ids(files, "--task")
    if not (task or context or files or (config or DEFAULT_CONFIG).exists()):
        fail("Say what to replay, with --task ID or --context ID, or name exports for their WebSockets.", 2)
    if request and (task or context):
        fail("--request names a WebSocket, which has no task or context.", 2)
    if signer and not files:
        fail("--signer checks exports, and none is named.", 2)
    wanted = parse_filter(task=task, context=context) if task or context else WebSockets()
    steps = timeline(
        _verified(files, config, wanted, parse_signers(signer))
        if files
        else _stored(config or DEFAULT_CONFIG, wanted, no_archive)
    )
    if request:
        steps = of_request(steps, request)
    if not (steps or task or context or request):
        fail("No WebSocket is on record. Say what to replay, with --task ID or --context ID.", 2)
    if not steps:
        fail(f"No receipt names {quoted(task or context or request)}.")
    if as_json:
        print_lines(lines.dumps(display.step_json(step)).decode() for step in steps)
    else:
        rows = [display.step_row(step, short=sys.stdout.isatty()) for step in steps]
        print_lines(display.Table(display.STEP_COLUMNS).lines(rows))
    if any(step.differences for step in steps):
        fail("\n".join(display.websocket_findings(steps)) or "The two sides recorded different hashes.")


def _stored(config: Path, wanted: "Filter", no_archive: bool) -> list[dict[str, Any]]:
    from a2a_proxy.archive.query import matching

    settings = loaded(config).config

    async def find(store: "Store") -> list[dict[str, Any]]:
        bucket = await archive_to_read(store, settings, no_archive)
        return [receipt async for receipt in matching(store, bucket, wanted)]

    return with_store(settings, find)


def _verified(
    files: list[str], config: Path | None, wanted: "Filter", signers: list[str]
) -> list[dict[str, Any]]:
    from a2a_proxy.cli.receipts.sources import Sources
    from a2a_proxy.receipts import evidence
    from a2a_proxy.receipts.display import printable

    with Sources(files, config_for(files, config), signers) as sources:
        found = sources.matching(wanted)
    for each in found:
        try:
            evidence.signatures(each.receipt, each.signer, {})
        except ValueError as error:
            fail(printable(f"FAILED: {each.where}: the receipt is as it was signed, but {error}"))
    for path, report in sources.exports.items():
        names = " and ".join(map(str, report.signers or report.exporters))
        typer.echo(f"{path} verifies, signed by {names}", err=True)
    if names := " and ".join(map(str, sources.policy.seen)):
        typer.echo(f"The archived receipts verify, signed by {names}", err=True)
    for note in sources.policy.notes():
        typer.echo(f"Note: {note}", err=True)
    return [each.receipt for each in found]
