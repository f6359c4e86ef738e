"""Prints a conversation as text. All is escaped, and only the command's own lines start in column one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

from a2a_proxy.receipts.conversation.basis import ALL_PROOFS, CheckedReceipt
from a2a_proxy.receipts.conversation.model import ConversationItem, ShownPart
from a2a_proxy.receipts.conversation.task_file import TaskFile
from a2a_proxy.receipts.display import counted, printable
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import iso
from a2a_proxy.receipts.trace.report import Names
from a2a_proxy.receipts.verdict import key_notes
from a2a_proxy.wire.refusal import quoted
from a2a_proxy.wire.text import escaped

QUOTE, INDENT = "  > ", "    "
MIN_WIDTH = 20

_VERDICTS = {
    "signed": "signed",
    "envelope": "with signed parts",
    "quoted": "only quoted",
    "unchecked": "unchecked",
    "word": "on a recorder's word",
    "false": "FAILED",
}


def as_text(
    items: Sequence[ConversationItem], receipts: Sequence[CheckedReceipt], width: int = 0
) -> Iterator[str]:
    """With a terminal's `width`, long lines are broken here, so that no stranger's text starts a row."""
    for start, text in _lines(items, Names(receipts)):
        text = escaped(text) if start else printable(text)
        rows = _rows(text, max(width, MIN_WIDTH) - len(start or INDENT)) if width else [text]
        for number, row in enumerate(rows):
            yield (start or INDENT * (number > 0)) + row


def summary(items: Sequence[ConversationItem]) -> str:
    verdicts = Counter(item.basis.verdict for item in items)
    counts = ", ".join(f"{verdicts[name]:,} {words}" for name, words in _VERDICTS.items() if verdicts[name])
    return f"{counted(len(items), 'item')}: {counts}."


def faults(items: Sequence[ConversationItem]) -> list[str]:
    """Returns a line for each check that failed."""
    return [
        escaped(f"FAILED: request {quoted(item.setting.request_id)}: {item.parts[0].text}")
        for item in items
        if item.kind == "fault"
    ]


def of_file(name: str, file: TaskFile, named: Sequence[str], keys: KnownKeys) -> Iterator[str]:
    """Yields who signed a task's file, and what they chose to put in it."""
    chosen = ", ".join(f"{option[:20]} {quoted(value)}" for option, value in file.header.selection.items())
    signers = " and ".join(map(str, file.signers))
    yield escaped(f"{name} was signed by {signers} at {iso(file.header.at)}, as the record of {chosen}.")
    yield from (escaped(f"Note: {note}") for note in key_notes(file.signers, named, keys))


def unchecked(receipts: Sequence[CheckedReceipt], keys: KnownKeys) -> Iterator[str]:
    """Yields a note for each party whose signatures no receipt here could check."""
    found = {signer for each in receipts for signer in each.signers(ALL_PROOFS).items()}
    for did in sorted(did for did, _ in found if (did, True) not in found):
        yield escaped(f"Note: the signatures of {did} went unchecked: {keys.why_unknown(did)}.")


def _lines(items: Sequence[ConversationItem], names: Names) -> Iterator[tuple[str, str]]:
    """Yields each line as its fixed start and the rest."""
    task = ""
    for item in items:
        if item.task not in ("", task):
            task = item.task
            yield "", f"Task {quoted(task)}"
        speaker, listener = map(names, item.parties)
        user = f" for {names(item.setting.user)}" if item.setting.user else ""
        how = ", by push notification" if item.setting.is_push and item.kind != "call" else ""
        yield "", f"{iso(item.at)}  {speaker} -> {listener}{user}  {item.title}{how}  [{item.basis.phrase}]"
        for part in item.parts:
            yield from _part(part)
        if item.times > 1:
            yield INDENT, f"({item.times:,} times, until {iso(item.until)})"
        yield from ((INDENT, f"({names.within(note)})") for note in item.notes)
    if legend := [(INDENT, printable(line)) for line in names.legend()]:
        yield from [("", ""), ("", "Names"), *legend]
    yield from (("", line) for line in ("", summary(items)))


def _part(part: ShownPart) -> Iterator[tuple[str, str]]:
    if part.kind == "text":
        yield from ((QUOTE, line) for line in part.text.replace("\r\n", "\n").split("\n"))
    elif part.kind == "data":
        yield INDENT, f"data {part.text}"
    else:
        named = [repr(each) for each in (part.name, part.media_type) if each]
        where = f"at {part.url!r}" if part.size is None else counted(part.size, "byte")
        yield INDENT, f"file {', '.join([*named, where])}"
    if part.cut:
        yield INDENT, f"({counted(part.cut, 'more character')}, which --out keeps)"


def _rows(text: str, width: int) -> Iterator[str]:
    """Breaks after a space where it can. A character that may be wide counts as two columns."""
    text, start = text.expandtabs(4), 0
    while True:
        end, used = start, 0
        while end < len(text) and (used := used + _columns(text[end])) <= width:
            end += 1
        if end == len(text):
            yield text[start:]
            return
        end = text.rfind(" ", start + 1, end) + 1 or end
        yield text[start:end]
        start = end


def _columns(character: str) -> int:
    return 1 if character < "\u0300" or east_asian_width(character) in ("Na", "H") else 2
