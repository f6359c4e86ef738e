"""Changes one part of a YAML text, at the positions that the parser gives, and leaves the rest as it is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from a2a_proxy.config import document
from a2a_proxy.config.errors import Keys

_COMMA = re.compile(r"(?:\s|#.*\n)*,")
_DASH = re.compile(r"(?m)^ *-")


@dataclass(slots=True)
class _Span:
    """Where a value is. A mapping's member has its key's span too."""

    start: int
    end: int
    members: dict[str | int, "_Span"] = field(default_factory=dict)
    is_block: bool = False
    is_flow: bool = False
    key: "_Span | None" = None

    @property
    def first(self) -> int:
        return (self.key or self).start


def inline(value: Any) -> str:
    """Returns a value as YAML on one line. No text can break out of its quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"\w([\w.:/%-]*[\w/])?", value, re.ASCII)
    return str(value) if is_plain and value.lower() != "null" else _json(value)


def _json(value: Any, indent: int | None = None) -> str:
    """Writes JSON that is also valid YAML.

    YAML takes some characters for line breaks, and refuses others, that JSON leaves unescaped.
    """
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


class Splicer:
    """Each method returns the changed text, which the caller must read back. It may raise LookupError."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        events = document.events(text.encode())
        self._root = self._span(next(each for each in events if isinstance(each, yaml.NodeEvent)), events)

    def put(self, keys: Keys, value: Any) -> str:
        """Replaces a value, or adds it at the end of its mapping or list."""
        parent, key = self._find(keys[:-1]), keys[-1]
        if old := parent.members.get(key):
            return self._replace(old, value)
        if parent.is_block:
            return self._add_to_block(parent, key, value)
        is_entry = isinstance(key, int) and isinstance(value, dict)
        if is_entry and not parent.members and parent.key and self._find(keys[:-2]).is_block:
            return self._begin_list(parent, value)
        if parent.is_flow:
            return self._add_to_flow(parent, key, value)
        return self._replace(parent, [value] if isinstance(key, int) else {key: value})

    def remove(self, keys: Keys) -> str:
        parent = self._find(keys[:-1])
        member = parent.members[keys[-1]]
        if parent.is_flow:
            return self._remove_from_flow(parent, member)
        start = self._line_start(member.first if member.key else self._dash(parent, member))
        text = self._text[:start] + self._text[self._next_line(member.end) :]
        if len(parent.members) > 1 or not parent.key:
            return text
        colon = text.index(":", parent.key.end) + 1
        return text[:colon] + (" {}" if member.key else " []") + text[colon:]

    def _span(self, event: Any, events: Iterator[Any]) -> _Span:
        start, end = event.start_mark.index, event.end_mark.index
        if not isinstance(event, yaml.CollectionStartEvent):
            return _Span(start, start + len(self._text[start:end].rstrip()))
        span = _Span(start, end, is_block=not event.flow_style, is_flow=bool(event.flow_style))
        for inner in events:
            if issubclass(type(inner), yaml.CollectionEndEvent):
                break
            member = self._span(inner, events)
            name: str | int = len(span.members)
            if isinstance(event, yaml.MappingStartEvent):
                name, key, member = inner.value.strip(), member, self._span(next(events), events)
                member.key = key
            span.members[name], span.end = member, member.end
        if span.is_flow:
            span.end = inner.end_mark.index
        return span

    def _find(self, keys: Keys) -> _Span:
        span = self._root
        for key in keys:
            span = span.members[key]
        return span

    def _replace(self, old: _Span, value: Any) -> str:
        start = self._text.index(":", old.key.end) + 1 if old.is_block and old.key else old.start
        space = " " if old.is_block or old.start == old.end else ""
        return self._spliced(start, old.end, space + self._written(value))

    def _begin_list(self, empty: _Span, entry: dict[str, Any]) -> str:
        """Turns `[]`, or no value, into a block list, which is how people write a list of mappings."""
        start = len(self._text[: empty.start].rstrip(" "))
        item = _block_item(entry, self._column(empty.first) + 2)
        text = self._with_lines(self._next_line(empty.end), item)
        return text[:start] + text[empty.end :]

    def _add_to_block(self, parent: _Span, key: str | int, value: Any) -> str:
        last = next(reversed(parent.members.values()))
        if isinstance(key, str):
            column = self._column(last.first)
            lines = f"{' ' * column}{inline(key)}: {inline(value)}\n"
        else:
            column = self._column(self._dash(parent, last))
            lines = _block_item(value, column)
        place = self._next_line(last.end)
        # A comment that is indented further belongs to the last member.
        while re.match(rf" {{{column + 1},}}#", self._text[place : self._next_line(place)]):
            place = self._next_line(place)
        return self._with_lines(place, lines)

    def _add_to_flow(self, parent: _Span, key: str | int, value: Any) -> str:
        name = f"{self._written(key)}: " if isinstance(key, str) else ""
        if not parent.members:
            place = self._text.index("{" if name else "[", parent.start) + 1
            return self._spliced(place, place, name + self._written(value))
        last = next(reversed(parent.members.values()))
        margin = self._text[self._line_start(last.first) : last.first]
        if margin.strip() or _COMMA.match(self._text, last.end) or parent.end <= self._next_line(last.end):
            return self._spliced(last.end, last.end, f", {name}{self._written(value)}")
        is_tall = "\n" in self._text[last.start : last.end]
        lines = (name + self._written(value, 2 if is_tall else None)).split("\n")
        text = self._with_lines(self._next_line(last.end), "".join(f"{margin}{line}\n" for line in lines))
        return f"{text[: last.end]},{text[last.end :]}"

    def _remove_from_flow(self, parent: _Span, member: _Span) -> str:
        """Removes the comma after the member too, or else the one before it."""
        text, start, end = self._text, member.first, member.end
        if after := _COMMA.match(text, end):
            text = text[: after.end() - 1] + text[after.end() :].lstrip(" ")
        line = slice(self._line_start(start), text.find("\n", end) + 1 or len(text))
        if not (text[line.start : start] + text[end : line.stop]).strip():
            start, end = line.start, line.stop
        text = text[:start] + text[end:]
        ends = [other.end for other in parent.members.values() if other.end < member.end]
        if not after and ends and (before := _COMMA.match(text, ends[-1])):
            rest = text[before.end() :]
            text = text[: before.end() - 1] + (rest.lstrip(" ") if re.match(r" *[]}]", rest) else rest)
        return text

    def _written(self, value: Any, indent: int | None = None) -> str:
        """Serializes a value. A file that is JSON stays JSON."""
        return _json(value, indent) if self._root.is_flow else inline(value)

    def _dash(self, parent: _Span, item: _Span) -> int:
        dashes = list(_DASH.finditer(self._text, self._line_start(parent.start), item.start))
        return dashes[-1].end() - 1

    def _line_start(self, place: int) -> int:
        return self._text.rfind("\n", 0, place) + 1

    def _next_line(self, place: int) -> int:
        return self._text.find("\n", place) + 1 or len(self._text)

    def _column(self, place: int) -> int:
        return place - self._line_start(place)

    def _with_lines(self, place: int, lines: str) -> str:
        return self._spliced(place, place, lines if self._text[place - 1] == "\n" else f"\n{lines}")

    def _spliced(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new.replace("\n", self._newline) + self._text[end:]


def _block_item(value: Any, column: int) -> str:
    is_entry = isinstance(value, dict) and value
    lines = [f"{inline(key)}: {inline(each)}" for key, each in value.items()] if is_entry else [inline(value)]
    return "".join(f"{' ' * column}{'  ' if n else '- '}{line}\n" for n, line in enumerate(lines))
