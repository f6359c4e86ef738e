"""Writes and verifies a task's file, for `receipts show` and `receipts verify`."""

import io
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import typer

from a2a_proxy.archive import segment_file
from a2a_proxy.cli.common import fail
from a2a_proxy.cli.receipts.common import print_lines
from a2a_proxy.cli.receipts.gathering import Gathered
from a2a_proxy.config.models import Config
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.conversation import calls, disclosure, display, task_file
from a2a_proxy.receipts.conversation.holding import Holding, TooLong
from a2a_proxy.receipts.conversation.model import ABSENCES, KeptReceipt
from a2a_proxy.receipts.display import counted
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.wire.refusal import quoted


def is_one(name: str) -> bool:
    """Looks at the start of a file, or of standard input, and leaves that to be read."""
    start = sys.stdin.buffer.peek(1024) if name == "-" else b""  # type: ignore[union-attr]
    with suppress(OSError):
        if Path(name).is_file():
            with open(name, "rb") as file:
                start = file.read(1024)
    return segment_file.recognized(io.BytesIO(start))[0] == task_file.TYPE


def verify(source: BinaryIO, name: object, signers: Sequence[str], keys: KnownKeys, as_json: bool) -> None:
    """Prints the verdict on a task's file. Raises Broken."""
    try:
        file = task_file.read(source, signers, keys, Holding())
        receipts = calls.checked(file.receipts, keys)
        items = calls.conversation(receipts)
    except TooLong as error:
        fail(f"{name} is too large to verify: {error}.", 2)
    numbers = {each.receipt["request_id"]: n for each, n in zip(file.receipts, file.numbers, strict=True)}
    broken = [
        Broken(numbers.get(item.setting.request_id, 1), f"it is as it was signed, but {item.parts[0].text}")
        for item in items
        if item.kind == "fault"
    ]
    if broken:
        raise Broken(broken[0].line, broken[0].cause, broken[1:])
    bodies = len({body for each in file.receipts for body in each.bodies})
    notes = [*display.of_file(str(name), file, signers, keys), *display.unchecked(receipts, keys)]
    notes += _absences(file.receipts)
    if as_json:
        verdict = {
            "ok": True,
            "receipts": len(receipts),
            "bodies": bodies,
            "signers": [signer._asdict() for signer in file.signers],
            "selection": file.header.selection,
            "verdicts": Counter(item.basis.verdict for item in items),
            "notes": notes,
        }
        print_lines([lines.dumps(verdict).decode()])
    else:
        held = f"{counted(len(receipts), 'receipt')} and {bodies:,} {'body' if bodies == 1 else 'bodies'}"
        print_lines([f"OK: {held}, which make {display.summary(items)}", *notes])


def write(path: Path, found: Gathered, config: Config, wanted: Filter, withhold: Sequence[str]) -> None:
    """The conversation of `found` must have had no fault."""
    if found.strangers:
        strangers = " and ".join(map(str, found.strangers))
        advice = "If you can vouch for that key, name it with --signer, key and all"
        fail(f"{path} was not written: {strangers} signed, and is none of the config's keys. {advice}.")
    if found.witnesses:
        fail(f"{path} was not written: some of its receipts are only the word of {found.witnesses[0]}.")
    receipts = _withheld(found.own, [name.strip() for name in withhold])
    if mixture := disclosure.mixture(receipts):
        fail(f"{path} was not written: {mixture}, or leave a call's bodies out with --withhold ID.", 2)
    recorders = {name for each in receipts for name in (each.receipt["agent"], each.signer.did)}
    agents = [agent for agent in config.agents.values() if recorders & {agent.name, agent.did}]
    if not agents:
        fail(f"{path} was not written: none of the config's agents recorded this.")
    everything = asdict(Filter())
    selection = {
        name: lines.iso(value) if isinstance(value, int) else value
        for name, value in asdict(wanted).items()
        if value != everything[name]
    }
    written = task_file.written(
        receipts, selection, int(time.time() * 1000), [each.identity for each in agents]
    )
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(line + b"\n" for line in written)
    except FileExistsError:
        fail(f"{path} already exists, and was left as it is.", 2)
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        fail(f"{path} cannot be written: {error.strerror}", 2)
    names = " and ".join(agent.name for agent in agents)
    notes = [f"Wrote {path}: {counted(len(receipts), 'receipt')}, signed by {names}.", *_absences(receipts)]
    if warnings := [f"Warning: {each}" for each in dict.fromkeys(disclosure.warnings(receipts))]:
        notes += [
            *warnings,
            "To leave calls out, use --since or --until, and for a call's bodies --withhold ID.",
        ]
    typer.echo("\n".join(notes), err=True)


def _withheld(receipts: Sequence[KeptReceipt], names: Sequence[str]) -> list[KeptReceipt]:
    """The two sides may know a call by different ids, and each has its bodies."""
    named = [each.receipt for each in receipts if each.receipt["request_id"] in names]
    for name in set(names) - {receipt["request_id"] for receipt in named}:
        fail(f"--withhold names {quoted(name)}, which is the id of no call here.", 2)
    signed = {receipt["call"] for receipt in named if "call" in receipt}
    return [
        each._replace(bodies=(), absent="withheld")
        if each.bodies and (each.receipt["request_id"] in names or each.receipt.get("call") in signed)
        else each
        for each in receipts
    ]


def _absences(receipts: Sequence[KeptReceipt]) -> list[str]:
    counts = Counter(each.absent for each in receipts if each.absent)
    return [f"Note: for {counted(count, 'receipt')}, {ABSENCES[name]}." for name, count in counts.items()]
