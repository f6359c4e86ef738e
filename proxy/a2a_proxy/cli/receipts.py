"""`a2a-proxy receipts`"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.storage import with_store
from a2a_proxy.wire.refusal import Refusal, quoted

if TYPE_CHECKING:
    from a2a_proxy.receipts.query import Filter
    from a2a_proxy.store.base import Store


POLL_SECONDS = 0.25

app = typer.Typer(help="Read, export, verify and prune the audit trail.", no_args_is_help=True)

Caller = Annotated[str, typer.Option(metavar="DID", help="Only this caller's, as in Trust-Caller.")]
Agent = Annotated[str, typer.Option(metavar="NAME", help="Only this local agent's.")]
User = Annotated[
    str, typer.Option("--user", metavar="USER", help="Only calls made for this user, as in Trust-User.")
]
Txn = Annotated[str, typer.Option("--txn", metavar="TXN", help="Only the calls of this request.")]
Task = Annotated[str, typer.Option(metavar="ID", help="Only this task's.")]
Context = Annotated[str, typer.Option(metavar="ID", help="Only this context's.")]
Outcome = Annotated[str, typer.Option(metavar="NAME", help="ANSWERED, CALLER_LEFT, REFUSED or one reason.")]
Since = Annotated[str, typer.Option(metavar="TIME", help="From this ISO 8601 time, or an age such as 1h.")]
Until = Annotated[str, typer.Option(metavar="TIME", help="Up to this time or age.")]
Limit = Annotated[int, typer.Option("-n", "--limit", min=0, metavar="N", help="How many of the newest.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Exports = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Exports to read in place of the store.")
]
Signers = Annotated[
    list[str] | None,
    typer.Option("--signer", metavar="DID", help="Accept no other signer. Repeat it for each."),
]


@app.command("list")
def list_(
    config: ConfigOption = DEFAULT_CONFIG,
    caller: Caller = "",
    agent: Agent = "",
    user: User = "",
    txn: Txn = "",
    task: Task = "",
    context: Context = "",
    outcome: Outcome = "",
    since: Since = "",
    until: Until = "",
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Print receipts, newest first."""
    from a2a_proxy.receipts.query import newest

    wanted = _filter(
        caller=caller,
        agent=agent,
        user=user,
        txn=txn,
        task=task,
        context=context,
        outcome=outcome,
        since=since,
        until=until,
    )

    found = with_store(loaded(config).config, lambda store: newest(store, wanted, limit + 1))
    _printer(as_json)(found[:limit])
    if not found:
        typer.echo("No receipts match.", err=True)
    elif len(found) > limit:
        typer.echo(f"These are the newest {limit}; --limit shows more.", err=True)


@app.command()
def tail(
    config: ConfigOption = DEFAULT_CONFIG,
    caller: Caller = "",
    agent: Agent = "",
    user: User = "",
    txn: Txn = "",
    task: Task = "",
    context: Context = "",
    outcome: Outcome = "",
    since: Since = "",
    limit: Limit = 10,
    follow: Annotated[bool, typer.Option("-f", "--follow/--no-follow", help="Wait for more.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print the newest receipts, then each new one until Ctrl-C."""
    import asyncio

    from a2a_proxy.receipts.query import MAX_LIMIT, newest
    from a2a_proxy.receipts.tail import Tail

    wanted = _filter(
        caller=caller,
        agent=agent,
        user=user,
        txn=txn,
        task=task,
        context=context,
        outcome=outcome,
        since=since,
    )
    show = _printer(as_json)

    async def watch(store: "Store") -> None:
        following = Tail(store, wanted)
        if follow:
            await following.skip_stored()
        found = (await newest(store, wanted, limit))[::-1]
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

    with_store(loaded(config).config, watch)


@app.command()
def export(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print every receipt as signed JSON Lines, for `verify`."""
    from a2a_proxy.receipts import progress
    from a2a_proxy.receipts.export import export
    from a2a_proxy.receipts.pruning import size

    settings = loaded(config).config
    signers, retention = [agent.identity for agent in settings.agents.values()], settings.retention

    async def write(store: "Store") -> None:
        chains = await store.chains()
        done = 0
        with progress.writing(size(chains)) as show:
            async for line in export(store, chains, signers, retention):
                sys.stdout.buffer.write(line + b"\n")
                if (done := done + 1) % 1000 == 0:
                    show(done)
        sys.stdout.buffer.flush()

    try:
        with_store(settings, write)
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"The export cannot be written: {error.strerror}")


@app.command()
def prune(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Apply `retention` now, also to a full store."""
    from a2a_proxy.receipts import pruning
    from a2a_proxy.store import clock
    from a2a_proxy.store.failures import StoreFull

    settings = loaded(config).config

    async def apply(store: "Store") -> None:
        removed = await pruning.prune_now(store, settings.retention)
        typer.echo(f"Removed {removed:,} receipt{'' if removed == 1 else 's'}.")
        if step := clock.of(store).read().step:
            typer.echo(
                f"This clock is {step:+.0f} s from the store's time, so the earlier was used.", err=True
            )
        try:
            await store.ping()
        except StoreFull:
            fail(f"Calls are still refused: {await pruning.why_still_full(store)}.")

    with_store(settings, apply)


@app.command()
def checkpoint(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print the latest checkpoints, for `verify --checkpoint`."""
    from a2a_proxy.receipts.export import chain_line

    chains = with_store(loaded(config).config, lambda store: store.chains())
    _print(chain_line(chain.id, chain.checkpoint).decode() for chain in chains)
    if not chains:
        typer.echo("There are no receipts, so no checkpoints.", err=True)


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An export, or - for standard input.")],
    signer: Signers = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Kept checkpoints, or another export, that this one must hold."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check an export, and print who signed it. Needs no config, store or network."""
    from a2a_proxy.receipts import display, lines, reading, verifier

    signers, kept = _signers(signer), []
    for path in checkpoint or ():
        with _reading(path, as_json) as source:
            kept += reading.checkpoints(source)
    with _reading(file, as_json) as source:
        report = verifier.verify(source, signers, kept)
    if as_json:
        _print([lines.dumps(display.summary(report, signers)).decode()])
    else:
        _print(display.verdict(report, signers, len(kept)))


@app.command()
def replay(
    files: Exports = None,
    config: ConfigOption = DEFAULT_CONFIG,
    task: Task = "",
    context: Context = "",
    request: Annotated[
        str, typer.Option(metavar="ID", help="Only the WebSocket with this X-Request-Id.")
    ] = "",
    signer: Signers = None,
    as_json: AsJson = False,
) -> None:
    """Print a task, a context, or else WebSockets as a timeline, pairing the two sides."""
    from a2a_proxy.receipts import display, lines
    from a2a_proxy.receipts.timeline import WebSockets, of_request, timeline

    if not (task or context or files or config.exists()):
        fail("Say what to replay, with --task ID or --context ID, or name exports for their WebSockets.", 2)
    if request and (task or context):
        fail("--request names a WebSocket, which has no task or context.", 2)
    if signer and not files:
        fail("--signer checks exports, and none is named.", 2)
    wanted = _filter(task=task, context=context) if task or context else WebSockets()
    steps = timeline(_exported(files, wanted, _signers(signer)) if files else _stored(config, wanted))
    if request:
        steps = of_request(steps, request)
    if not (steps or task or context or request):
        fail("No WebSocket is on record. Say what to replay, with --task ID or --context ID.", 2)
    if not steps:
        fail(f"No receipt names {quoted(task or context or request)}.")
    if as_json:
        _print(lines.dumps(display.step_json(step)).decode() for step in steps)
    else:
        rows = [display.step_row(step, short=sys.stdout.isatty()) for step in steps]
        _print(display.Table(display.STEP_COLUMNS).lines(rows))
    if any(step.differences for step in steps):
        fail("\n".join(display.websocket_findings(steps)) or "The two sides recorded different hashes.")


@app.command()
def trace(
    files: Exports = None,
    config: ConfigOption = DEFAULT_CONFIG,
    user: User = "",
    caller: Caller = "",
    txn: Txn = "",
    since: Since = "",
    until: Until = "",
    signer: Signers = None,
    as_json: AsJson = False,
) -> None:
    """Print who called whom for whom, as a tree for each request, and verify it."""
    from a2a_proxy.receipts import display, lines
    from a2a_proxy.receipts.trace import report, search, sources, tree

    if signer and not files:
        fail("--signer checks exports, and none is named.", 2)
    wanted, signers = _filter(user=user, caller=caller, txn=txn, since=since, until=until), _signers(signer)
    try:
        with ExitStack() as stack:
            if files:
                exports = [sources.Export(_rereading(path, stack, as_json), signers) for path in files]
            else:
                exports = [stack.enter_context(sources.of_store(loaded(config).config))]
            found = search.search(exports, wanted)
    except search.TooMany as error:
        fail(f"{error}. Narrow it with --txn, --user, --caller, --since or --until.", 2)
    except sources.BrokenStore as error:
        fail(f"FAILED: {error}")
    trees = tree.trees(found.receipts, found.keys, wanted)
    if not trees:
        whole = (
            " --user and --caller take whole names, as in the legend under a tree." if user or caller else ""
        )
        fail(f"No receipts match.{whole}")
    if as_json:
        _print(lines.dumps(report.as_json(each)).decode() for each in trees)
    else:
        _print(report.as_text(trees))
    for note in display.key_notes(found.signers if files else (), signers):
        typer.echo(f"Note: {note}", err=True)
    if false := sum(bool(hop.faults) for each in trees for _, hop in each.rows):
        fail(f"FAILED: the receipts of {display.counted(false, 'call')} are false.")


def _rereading(path: Path, stack: ExitStack, as_json: bool) -> Callable[[], AbstractContextManager[BinaryIO]]:
    """Returns a way to read a file more than once. What comes through a pipe is copied to disk first."""
    import shutil
    import tempfile

    if str(path) != "-" and path.is_file():
        return partial(_reading, path, as_json)
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    with _reading(path) as source:
        shutil.copyfileobj(source, copy)
        copy.flush()
    return partial(_reading, Path(copy.name), as_json, name=path)


def _stored(config: Path, wanted: "Filter") -> list[dict[str, Any]]:
    from a2a_proxy.receipts.query import matching

    async def find(store: "Store") -> list[dict[str, Any]]:
        return [receipt async for receipt in matching(store, wanted)]

    return with_store(loaded(config).config, find)


def _exported(files: list[Path], wanted: "Filter", signers: list[str]) -> list[dict[str, Any]]:
    from a2a_proxy.receipts.verifier import verify

    found = []

    def visit(receipt: dict[str, Any], signer: object) -> bool:
        if matches := wanted.matches(receipt):
            found.append(receipt)
        return matches

    for path in files:
        with _reading(path) as source:
            report = verify(source, signers, visit=visit)
        names = " and ".join(map(str, report.signers or report.exporters))
        typer.echo(f"{path} verifies, signed by {names}", err=True)
    return found


def _filter(**params: str) -> "Filter":
    from a2a_proxy.receipts.query import Filter

    try:
        return Filter.parse(params)
    except ValueError as error:
        fail(str(error), 2)


def _signers(typed: list[str] | None) -> list[str]:
    from a2a_proxy.crypto.did import is_did

    names = [name.strip() for name in typed or ()]
    for name in names:
        if not is_did(name.partition("#")[0]):
            fail(f"--signer must be a DID, such as did:key:z6Mk..., not {quoted(name)}.", 2)
    return names


@contextmanager
def _reading(path: Path, as_json: bool = False, name: Path | None = None) -> Iterator[BinaryIO]:
    """Ends the command if the file cannot be read or does not verify."""
    from a2a_proxy.receipts import lines, progress
    from a2a_proxy.receipts.reading import Broken

    try:
        with (
            sys.stdin.buffer if str(path) == "-" else path.open("rb") as file,
            progress.reading(file) as source,
        ):
            yield source
    except OSError as error:
        fail(f"{path} cannot be read: {error.strerror}", 2)
    except Broken as broken:
        if as_json:
            verdict = {"ok": False, "file": str(name or path), "line": broken.line, "cause": broken.cause}
            problems = [{"line": each.line, "cause": each.cause} for each in (broken, *broken.further)]
            _print([lines.dumps(verdict | {"problems": problems}).decode()])
        fail(f"FAILED: {name or path}, {broken}")


def _printer(as_json: bool) -> Callable[[list[dict[str, Any]]], None]:
    from a2a_proxy.receipts import display, lines

    if as_json:
        return lambda receipts: _print(lines.dumps(receipt).decode() for receipt in receipts)
    table, short = display.Table(display.RECEIPT_COLUMNS), sys.stdout.isatty()
    return lambda receipts: _print(table.lines([display.receipt_row(each, short) for each in receipts]))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line)
