"""Collects a conversation's items, and removes the repeats."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from a2a_proxy.receipts.conversation.holding import TooLong
from a2a_proxy.receipts.conversation.model import ConversationItem, ShownPart

MAX_SHOWN = 16 << 20
ITEM_OVERHEAD, PART_OVERHEAD = 500, 200


@dataclass(slots=True, eq=False)
class _Version:
    """An artifact from where it began, or was last replaced, to its last chunk."""

    item: ConversationItem
    lacks_start: bool
    parts: list[ShownPart] = field(default_factory=list)
    joins: set[int] = field(default_factory=set)  # The parts at these places continue the ones before them.
    marks: bytearray = field(default_factory=bytearray)  # the fingerprints of its parts

    def extend(self, chunk: ConversationItem) -> None:
        if self.parts:
            self.joins.add(len(self.parts))
        self.parts += chunk.parts
        self.marks += _marks(chunk.parts)
        self.item.basis = min(self.item, chunk, key=_strength).basis

    def includes(self, other: "_Version") -> bool:
        if other.lacks_start:
            return other.marks in self.marks
        return not self.lacks_start and self.marks.startswith(other.marks)


class Folding:
    """Takes items in any order. Its methods raise TooLong."""

    def __init__(self) -> None:
        self._items: dict[ConversationItem, None] = {}
        self._size = 0
        self._messages: dict[Hashable, ConversationItem] = {}
        self._sent: set[Hashable] = set()  # These are the ids of the messages that are known from requests.
        self._quoted: set[Hashable] = set()  # These messages of callers are known only from histories.
        self._versions: defaultdict[Hashable, list[_Version]] = defaultdict(list)
        self._growing: dict[Hashable, dict[Hashable, _Version]] = {}
        self._reached: dict[Hashable, int] = {}  # This is the version that a source showed last.

    def add(self, item: ConversationItem) -> None:
        self._items[item] = None
        self._take(ITEM_OVERHEAD + _size(item.parts))

    def add_request(self, item: ConversationItem) -> None:
        """A caller's message is shown each time that it was sent, and takes the place of a quoted copy."""
        key = _content(item)
        if key in self._quoted:
            self._quoted.remove(key)
            _merge(self._messages[key], item, item)
        else:
            item.notes += ["it was sent before"] * (self._messages.setdefault(key, item) is not item)
            self.add(item)
        self._sent.add((item.topic, item.id))

    def add_message(self, item: ConversationItem) -> None:
        """Takes a message in an answer, which may be one that is known, or one of the caller's."""
        known = self._messages.setdefault(key := _content(item), item)
        if known is item:
            self.add(item)
            if item.role == "caller":
                self._quoted.add(key)
        elif item.role == "agent" or key in self._quoted:
            _merge(known, item, max(known, item, key=_strength))

    def add_artifact(self, item: ConversationItem, appends: bool, source: Hashable) -> None:
        """Chunks are joined only within one `source`, since two streams of a task each bring them all."""
        name, growing = (item.topic, item.id), self._growing.setdefault(source, {})
        if not (appends and name in growing):
            if name in growing:
                self._fold(growing.pop(name), source)
            growing[name] = _Version(item, lacks_start=appends)
            self._items[item] = None
            self._take(ITEM_OVERHEAD)
        growing[name].extend(item)
        self._take(_size(item.parts))

    def end(self, source: Hashable) -> None:
        """Says that no more chunks follow from this source, for now."""
        for version in self._growing.pop(source, {}).values():
            self._fold(version, source)

    def items(self) -> list[ConversationItem]:
        """Returns the conversation, oldest first."""
        for source in list(self._growing):
            self.end(source)
        for versions in self._versions.values():
            for number, version in enumerate(versions):
                version.item.parts = list(_joined(version))
                version.item.notes += ["its earlier chunks are not on record"] * version.lacks_start
                version.item.notes += ["it replaces the earlier one"] * (
                    number > 0 and not version.lacks_start
                )
        for item in map(self._messages.__getitem__, self._quoted):
            if item.id and (item.topic, item.id) in self._sent:
                item.notes.append("it differs from what the caller sent with this id")
        return list(_without_repeats(sorted(self._items, key=lambda item: item.at)))

    def _fold(self, new: _Version, source: Hashable) -> None:
        """A source does not go back, so an artifact that returns to an earlier content is shown again."""
        name = new.item.topic, new.item.id
        versions = self._versions[name]
        for number in range(self._reached.get((source, name), 0), len(versions)):
            old = versions[number]
            if old.includes(new) or new.includes(old):
                kept, dropped = (old, new) if old.includes(new) else (new, old)
                if kept.marks == dropped.marks:
                    stronger = max(kept, dropped, key=lambda version: _strength(version.item))
                    kept.parts = stronger.parts
                    _merge(kept.item, dropped.item, stronger.item)
                if not dropped.lacks_start:
                    kept.joins |= dropped.joins
                del self._items[dropped.item]
                self._size -= ITEM_OVERHEAD + _size(dropped.parts)
                versions[number], self._reached[source, name] = kept, number
                return
        self._reached[source, name] = len(versions)
        versions.append(new)

    def _take(self, size: int) -> None:
        self._size += size
        if self._size > MAX_SHOWN:
            raise TooLong(f"what it says takes more than {MAX_SHOWN >> 20} MiB")


def _merge(kept: ConversationItem, copy: ConversationItem, shown: ConversationItem) -> None:
    """Copies may differ in what a fingerprint leaves out, so a basis comes only with all that it covers."""
    kept.at = min(kept.at, copy.at)
    kept.basis, kept.setting, kept.title = shown.basis, shown.setting, shown.title
    kept.parts, kept.notes = shown.parts, shown.notes


def _strength(item: ConversationItem) -> tuple[int, int, int]:
    return item.basis.strength


def _without_repeats(items: Iterable[ConversationItem]) -> Iterator[ConversationItem]:
    """Leaves out states that are no news, and counts the calls and errors that recur between two messages."""
    stamped: set[Hashable] = set()
    states: dict[Hashable, str] = {}
    recurring: dict[Hashable, ConversationItem] = {}
    for item in items:
        if item.kind == "state":
            stamp = item.topic, item.state, item.stamp
            is_news = states.get(item.topic) != item.state and not (item.stamp and stamp in stamped)
            stamped.add(stamp)
            if not is_news:
                continue
            states[item.topic] = item.state
        elif item.role == "caller" and (item.kind in ("message", "body") or item.id):
            states.pop(item.topic, None)
            recurring.clear()
        elif item.kind in ("call", "error", "refusal", "gap"):
            key = (
                item.topic,
                item.title,
                item.basis,
                item.setting._replace(request_id=""),
                *item.parts,
                *item.notes,
            )
            if (first := recurring.setdefault(key, item)) is not item:
                first.times, first.until = first.times + item.times, max(item.at, item.until)
                continue
        yield item


def _joined(version: _Version) -> Iterator[ShownPart]:
    parts, start = version.parts, 0
    for end in range(1, len(parts) + 1):
        goes_on = end in version.joins and end < len(parts) and not parts[end - 1].cut
        if not (goes_on and parts[end - 1].kind == parts[end].kind == "text"):
            yield parts[end - 1]._replace(text="".join(part.text for part in parts[start:end]))
            start = end


def _content(message: ConversationItem) -> Hashable:
    return message.topic, message.role, message.id, _marks(message.parts)


def _marks(parts: Sequence[ShownPart]) -> bytes:
    return b"".join(part.fingerprint for part in parts)


def _size(parts: Sequence[ShownPart]) -> int:
    return sum(PART_OVERHEAD + sys.getsizeof(part.text) + len(part.url) + len(part.name) for part in parts)
