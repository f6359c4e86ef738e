"""One task's receipts and bodies as a signed file. docs/formats.md specifies it.

Its first line is signed, and has the hash of each line that follows.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple

import msgspec
from pydantic import BaseModel

from a2a_proxy.crypto import did
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines, reading
from a2a_proxy.receipts.bodies import Body, BodyCheck, Kind
from a2a_proxy.receipts.conversation.holding import Blocks, Holding
from a2a_proxy.receipts.conversation.model import ABSENCES, KeptReceipt, malformed
from a2a_proxy.receipts.display import counted
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.reading import Broken, Line
from a2a_proxy.receipts.signed_lines import SignedLine
from a2a_proxy.wire.refusal import quoted

TYPE = "task"
VERSION = 1
PIECE = 256 << 10  # A longer body takes several lines.


class TaskHeader(BaseModel):
    v: int
    at: int
    selection: dict[str, str]  # the options that chose the receipts
    lines: list[str]


HEADER = SignedLine(TYPE, TaskHeader)


class _BodyLine(msgspec.Struct, tag="body", omit_defaults=True):
    hash: str  # of the whole body
    text: str = ""
    base64: str = ""  # This stands in for `text` where the bytes are not UTF-8.


class _RecordLine(msgspec.Struct, tag="recorded", omit_defaults=True):
    """It says who signed the receipt in the next line, and which bodies that covers."""

    signer: str
    key: str
    bodies: list[tuple[Kind, str]] = []
    absent: str = ""


class _Place(msgspec.Struct):
    type: Literal["receipt"]
    at: int
    chain: str
    seq: int


class TaskFile(NamedTuple):
    header: TaskHeader
    signers: list[Signer]
    receipts: list[KeptReceipt]
    numbers: list[int]  # of those receipts' lines


def written(
    receipts: Sequence[KeptReceipt], selection: Mapping[str, str], at: int, signers: Iterable[Identity]
) -> Iterator[bytes]:
    """Yields the lines. The caller must have checked the receipts, since the signers vouch for them."""
    hashes = [digest(line) for line in _content(receipts)]
    yield HEADER.sign(TaskHeader(v=VERSION, at=at, selection=dict(selection), lines=hashes), signers)
    yield from _content(receipts)


def read(file: BinaryIO, named: Sequence[str], keys: KnownKeys, holding: Holding) -> TaskFile:
    """Verifies the file, and each body against its receipt. The proofs inside those are left to the caller.

    With `named`, no other signer is accepted. Raises Broken or TooLong.
    """
    found = reading.read(file)
    first = next(found, Line(1, b"", {}))
    header, signers = _header(first, named)
    task = TaskFile(header, signers, [], [])
    bodies: dict[str, list[bytes]] = {}  # These are the blocks of each, by the hash that its lines state.
    said: _RecordLine | None = None
    for line in _as_listed(found, header.lines, first.number):
        try:
            if said:
                holding.receipt(line.text)
                task.receipts.append(_receipt(line, said, bodies, signers, holding))
                task.numbers.append(line.number)
                said = None
            elif isinstance(content := msgspec.convert(line.record, _BodyLine | _RecordLine), _BodyLine):
                piece = content.text.encode() or b64decode(content.base64, validate=True)
                bodies.setdefault(content.hash, []).extend(holding.blocks(piece))
            else:
                said = content
        except (ValueError, msgspec.ValidationError) as error:
            raise Broken(line.number, f"it is as it was signed, but {error}") from None
    if not task.numbers or task.numbers[-1] != line.number:
        raise Broken(first.number, "it is as it was signed, but does not end with a receipt")
    # A did:web that signs the file thereby names the earlier keys of its own that are in it.
    recorders = list(dict.fromkeys(each.signer for each in task.receipts))
    links = [(signer, other) for signer in signers for other in recorders if signer.did == other.did]
    for cause in keys.contradictions([*signers, *recorders], named, links):
        raise Broken(first.number, cause)
    known = {each for each in recorders if keys.confirms(each, named, links)}
    return task._replace(
        receipts=[each._replace(is_key_known=each.signer in known) for each in task.receipts]
    )


def _content(receipts: Sequence[KeptReceipt]) -> Iterator[bytes]:
    hashes: dict[Blocks, str] = {}
    for kept in receipts:
        for body in kept.bodies:
            if body.blocks not in hashes:
                name = hashes[body.blocks] = digest(data := body.data)
                yield from (_line(_piece(name, data[n : n + PIECE])) for n in range(0, len(data) or 1, PIECE))
        covered = [(kind, hashes[blocks]) for kind, blocks in kept.bodies]
        yield _line(_RecordLine(*kept.signer, covered, kept.absent))
        yield kept.line


def _piece(name: str, data: bytes) -> _BodyLine:
    try:
        return _BodyLine(name, text=data.decode())
    except UnicodeDecodeError:
        return _BodyLine(name, base64=b64encode(data).decode())


def _line(content: _BodyLine | _RecordLine) -> bytes:
    return lines.dumps(msgspec.to_builtins(content))


def _header(line: Line, named: Sequence[str]) -> tuple[TaskHeader, list[Signer]]:
    if line.record.get("type") != TYPE:
        raise Broken(line.number, "it does not start a task's file, and any other FILE needs --task")
    if line.record.get("v") != VERSION:
        raise Broken(
            line.number, f"the file has version {quoted(line.record.get('v'))}; this reads {VERSION}"
        )
    try:
        header, signers = HEADER.verified(line.text, line.record)
    except ValueError as error:
        raise Broken(line.number, f"the header does not verify: {error}") from None
    for signer in signers:
        if named and not signer.is_among(named):
            raise Broken(line.number, f"the file was signed by {signer}, which no --signer names")
    return header, signers


def _as_listed(found: Iterator[Line], hashes: Sequence[str], number: int) -> Iterator[Line]:
    """Yields each line once it is known to be the one that the header lists at its place."""
    place = 0
    for line in found:
        number, actual = line.number, digest(line.text)
        if place < len(hashes) and actual == hashes[place]:
            place += 1
            yield line
        elif actual in hashes[place:]:
            lacking = counted(hashes.index(actual, place) - place, "line")
            raise Broken(number, f"{lacking} should come before it: something was removed or moved")
        else:
            following = next(found, None)
            is_added = place == len(hashes) or (following and digest(following.text) == hashes[place])
            raise Broken(
                number, f"it was {'added' if is_added else 'changed'}: the header does not list it here"
            )
    if place < len(hashes):
        raise Broken(
            number + 1, f"the file was cut: it lacks its last {counted(len(hashes) - place, 'line')}"
        )


def _receipt(
    line: Line,
    said: _RecordLine,
    bodies: Mapping[str, list[bytes]],
    signers: Sequence[Signer],
    holding: Holding,
) -> KeptReceipt:
    """Raises ValueError."""
    receipt: dict[str, Any] = line.record
    msgspec.convert(receipt, _Place)
    signer = Signer(said.signer, said.key)
    if cause := malformed(receipt):
        raise ValueError(f"it is malformed: {cause}")
    if not did.is_did(signer.did) or not signer.public or said.absent not in ("", *ABSENCES):
        raise ValueError("the line before it is malformed")
    if any(name not in bodies for _, name in said.bodies):
        raise ValueError("the file lacks one of its bodies")
    covered = [holding.body(kind, tuple(bodies[name])) for kind, name in said.bodies]
    if covered or not said.absent:
        check = BodyCheck(receipt)
        count = sum(check.add(Body(each.kind, each.data)) for each in covered)
        check.finish()
        if count < len(covered):
            raise ValueError("it does not cover all the bodies that the line before it names")
    witnesses = () if signer in signers else signers
    return KeptReceipt(receipt, line.text, signer, witnesses, bodies=covered, absent=said.absent)
