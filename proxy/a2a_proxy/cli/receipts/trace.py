"""`a2a-proxy receipts trace`"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.receipts.common import (
    AsJson,
    Caller,
    Exports,
    Signers,
    Since,
    Txn,
    Until,
    User,
    parse_filter,
    parse_signers,
    print_lines,
    reading_export,
)

if TYPE_CHECKING:
    pass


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
    from a2a_proxy.receipts import display, lines, verdict
    from a2a_proxy.receipts.known_keys import KnownKeys
    from a2a_proxy.receipts.trace import report, search, sources, tree

    if signer and not files:
        fail("--signer checks exports, and none is named.", 2)
    wanted, signers = (
        parse_filter(user=user, caller=caller, txn=txn, since=since, until=until),
        parse_signers(signer),
    )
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
        print_lines(lines.dumps(report.as_json(each)).decode() for each in trees)
    else:
        print_lines(report.as_text(trees))
    for note in verdict.key_notes(found.signers if files else (), signers, KnownKeys()):
        typer.echo(f"Note: {note}", err=True)
    if false := sum(bool(hop.faults) for each in trees for _, hop in each.rows):
        fail(f"FAILED: the receipts of {display.counted(false, 'call')} are false.")


def _rereading(path: Path, stack: ExitStack, as_json: bool) -> Callable[[], AbstractContextManager[BinaryIO]]:
    """Returns a way to read a file more than once. What comes through a pipe is copied to disk first."""
    import shutil
    import tempfile

    if str(path) != "-" and path.is_file():
        return partial(reading_export, path, as_json)
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    with reading_export(path) as source:
        shutil.copyfileobj(source, copy)
        copy.flush()
    return partial(reading_export, Path(copy.name), as_json, name=path)
