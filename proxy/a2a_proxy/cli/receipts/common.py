"""The options and helpers that the `receipts` commands share."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from a2a_proxy.cli.common import fail
from a2a_proxy.wire.refusal import quoted

if TYPE_CHECKING:
    from a2a_proxy.receipts.query import Filter


Caller = Annotated[
    str, typer.Option(metavar="DID", help="Only calls from this caller, named as in Trust-Caller.")
]
Party = Annotated[
    str,
    typer.Option(metavar="TEXT", help="Only calls with this text in a party's DID or name, or `anonymous`."),
]
RequestId = Annotated[str, typer.Option(metavar="ID", help="Only calls with this X-Request-Id.")]
Agent = Annotated[str, typer.Option(metavar="NAME", help="Only calls to or from this local agent.")]
User = Annotated[
    str, typer.Option("--user", metavar="USER", help="Only calls made for this user, as in Trust-User.")
]
Txn = Annotated[
    str,
    typer.Option(
        "--txn", metavar="TXN", help="Only calls with this transaction id, which a chain of calls shares."
    ),
]
Task = Annotated[str, typer.Option(metavar="ID", help="Only calls of this task.")]
Context = Annotated[str, typer.Option(metavar="ID", help="Only calls in this context.")]
Outcome = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="ANSWERED, REFUSED, a reason, a state, `agent error` or `would refuse`."
    ),
]
Since = Annotated[str, typer.Option(metavar="TIME", help="From this ISO 8601 time, or an age such as 1h.")]
Until = Annotated[str, typer.Option(metavar="TIME", help="Up to this time or age.")]
Limit = Annotated[
    int, typer.Option("-n", "--limit", min=0, metavar="N", help="How many of the newest receipts to print.")
]
NoArchive = Annotated[bool, typer.Option("--no-archive", help="Read only the store.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Signers = Annotated[
    list[str] | None,
    typer.Option("--signer", metavar="DID", help="Accept only this signer. May be repeated."),
]


def parse_filter(**params: str) -> "Filter":
    from a2a_proxy.receipts.query import Filter

    try:
        return Filter.parse(params)
    except ValueError as error:
        fail(str(error), 2)


def parse_signers(typed: list[str] | None) -> list[str]:
    from a2a_proxy.crypto.did import is_did

    names = [name.strip() for name in typed or ()]
    for name in names:
        if not is_did(name.partition("#")[0]):
            fail(f"--signer must be a DID, such as did:key:z6Mk..., not {quoted(name)}.", 2)
    return names


@contextmanager
def reading_export(path: Path, as_json: bool = False, name: Path | None = None) -> Iterator[BinaryIO]:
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
            print_lines([lines.dumps(verdict | {"problems": problems}).decode()])
        fail(f"FAILED: {name or path}, {broken}")


def refuse_ids(files: Iterable[str] | None, option: str) -> None:
    """Ends the command if a FILE is missing and looks like an id, which `option` takes."""
    for name in files or ():
        if re.fullmatch(r"\w[\w:-]*", name) and not os.path.lexists(name):
            fail(f"There is no file {name}. If that is an id, give it as {option} {name}", 2)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line)
