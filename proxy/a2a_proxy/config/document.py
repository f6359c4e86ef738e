"""Parses a YAML file into mappings, lists and strings, and keeps the line number of each entry.

Scalars stay strings, since only the models know whether `no` is a name or a boolean.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import ScalarEvent

from a2a_proxy.config.errors import ConfigError, Fault, Keys, printable

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_ALIASED = 200_000  # values that aliases may repeat
MAX_FAULTS = 50  # shown

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
NULLS = {"", "~", "null", "Null", "NULL"}
JSON_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"agents"')
_ESCAPED_PAIR = re.compile(rb"\\(?:\\|(u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}))")
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)

    lines: dict[Any, int]


class _List(list[Any]):
    __slots__ = ("lines",)

    lines: dict[Any, int]


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any = field(repr=False)
    faults: tuple[Fault, ...]  # duplicate keys and unset variables
    start: int = 1  # the line of `data`, which may be only a part of the file

    def line(self, *keys: str | int) -> int | None:
        node, line = self.data, None
        for key in keys:
            if (line := getattr(node, "lines", {}).get(key)) is None:
                return None
            node = node[key]
        return line

    def as_written(self, keys: Keys) -> Keys:
        """Leaves out the place in a list where the file has one section in place of that list."""
        node, written = self.data, []
        for key in keys:
            if key != 0 or isinstance(node, list | str):
                written.append(key)
                node = node[key] if key in getattr(node, "lines", ()) else None
        return tuple(written)

    def describe(self, fault: Fault) -> str:
        keys = self.as_written(fault.keys)
        name = "".join(f"[{k}]" if isinstance(k, int) else f".{k[:120]}" for k in keys)[1:]
        return printable(f"{self.path}:{self.near(fault)}: {name and name + ': '}{fault.message}")

    def error(self, faults: Iterable[Fault], more: int = 0) -> ConfigError:
        """Returns one error that lists the faults by line.

        `more` counts later faults that were not put into words.
        """
        ordered = sorted(faults, key=self.near)
        lines = [self.describe(fault) for fault in ordered[:MAX_FAULTS]]
        if left := len(ordered) - len(lines) + more:
            lines.append(f"and {left} more")
        return ConfigError("\n".join(lines))

    def near(self, fault: Fault) -> int:
        """Returns the line of the fault's key, or of the closest section that is in the file."""
        keys = self.as_written(fault.keys)
        lines = (self.line(*keys[:length]) for length in range(len(keys), 0, -1))
        return fault.line or next(filter(None, lines), self.start)


class Streamed(NamedTuple):
    """A list that may be too long to keep. It stays empty, and `take` gets each item with its line."""

    keys: Keys
    take: Callable[[Any, int], None]


def read(path: Path, environment: Mapping[str, str] | None = None) -> Document:
    """Fills in `${VAR}` if given an environment. Raises ConfigError for what is not YAML."""
    return parse(path, content(path, MAX_BYTES), environment)


def content(path: Path, limit: int) -> bytes:
    """Raises ConfigError."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > limit:
        raise ConfigError(f"{path}: is larger than {limit >> 20}MiB")
    return raw


def without_escaped_pairs(raw: bytes) -> bytes:
    """Unescapes surrogate pairs in a JSON file.

    JSON may write an emoji as two escapes, which YAML refuses. An escaped backslash stays as it is.
    """

    def unescaped(escape: re.Match[bytes]) -> bytes:
        return str(json.loads(b'"%s"' % escape[0])).encode() if escape[1] else escape[0]

    return _ESCAPED_PAIR.sub(unescaped, raw) if JSON_OPENING.match(raw) else raw


def events(raw: bytes) -> Iterator[Any]:
    """Raises yaml.YAMLError, as it comes to a fault."""
    return iter(_LOADER(raw).get_event, None)


def parse(
    path: Path, raw: bytes, environment: Mapping[str, str] | None = None, streamed: Streamed | None = None
) -> Document:
    reader = _Reader(environment, streamed)
    try:
        return Document(path, reader.document(raw), tuple(reader.faults))
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{path}:{_syntax(error, raw)}") from None
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: {error.reason}; save the file as UTF-8 text") from None


def _syntax(error: yaml.MarkedYAMLError, raw: bytes) -> str:
    """Describes a syntax error. PyYAML's own message quotes the line, which may hold a secret."""
    number = error.problem_mark.line if error.problem_mark else 0
    line = b"".join(raw.splitlines()[number : number + 1])
    cause = error.problem
    if error.context and error.context_mark:
        cause = f"{cause} ({error.context} from line {error.context_mark.line + 1})"
    if re.match(rb"[ -]*\t", line):
        cause = "this line is indented with a tab; YAML allows only spaces"
    elif line.startswith(b"```"):
        cause = "this line is a Markdown fence; remove it"
    elif pasted := [n for n, text in enumerate(raw.splitlines()[: number + 1]) if b":\xc2\xa0" in text]:
        number, cause = pasted[-1], "a no-break space follows the colon; retype it as a space"
    elif re.search(rb"[\s\[,]\*", line) and "alias" in str(error.context):
        cause = 'a value that starts with * needs quotes, as in "*"'
    elif re.search(rb"[\[{][^\"']*\$\{", line):
        cause = 'inside [ ] or { }, a variable needs quotes, as in "${VAR}"'
    return f"{number + 1}: {cause}"


class _Reader:
    """Builds from the parser's events, because PyYAML's composer bounds neither depth nor aliases."""

    def __init__(self, environment: Mapping[str, str] | None, streamed: Streamed | None) -> None:
        self.faults: list[Fault] = []
        self._environment = environment
        self._streamed = streamed
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._aliased = 0

    def document(self, raw: bytes) -> Any:
        self._events = events(raw)
        nodes = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        first = next(nodes, None)
        data = self._value(first, ()) if first else None
        for event in nodes:
            if self._value(event, ()) is not None:
                raise _stop(event, "a second YAML document starts here; remove the --- above it")
        return data

    def _value(self, event: Any, keys: Keys) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise _stop(event, "YAML tags are not supported; a value that starts with ! needs quotes")
        before = self._values
        self._values += 1
        if kind is ScalarEvent:
            value: Any = self._scalar(event, keys)
        elif len(keys) >= MAX_DEPTH:
            raise _stop(event, f"nested more than {MAX_DEPTH} deep")
        else:
            value = self._mapping(keys) if kind is yaml.MappingStartEvent else self._list(keys)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _stop(event, "this alias has no anchor above it; a value that starts with * needs quotes")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise _stop(event, f"aliases repeat more than {MAX_ALIASED} values")
        return value

    def _mapping(self, keys: Keys) -> _Mapping:
        mapping, merged = _Mapping(), []
        lines = mapping.lines = {}
        for event in self._events:
            if type(event) is not ScalarEvent:
                if type(event) is yaml.MappingEndEvent:
                    break
                raise _stop(event, "a key must be plain text")
            key, line = (text := event.value).strip(), _line(event)
            if key is not text and text.startswith("\u00a0"):  # as pasted from a web page
                raise _stop(event, "this line is indented with a no-break space; retype the indent")
            value = self._value(next(self._events), (*keys, key))
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, _Mapping) for other in merged):
                    raise _stop(event, "<< takes a mapping, or a list of them")
            elif key in lines:
                self.faults.append(Fault((*keys, key), f"duplicate key; also on line {lines[key]}", line))
            else:
                mapping[key], lines[key] = value, line
        for other in merged:
            for key, value in other.items():
                mapping.setdefault(key, value)
                lines.setdefault(key, other.lines[key])
        return mapping

    def _list(self, keys: Keys) -> _List:
        items = _List()
        lines = items.lines = {}
        take = self._streamed.take if self._streamed and self._streamed.keys == keys else None
        for place, event in enumerate(self._events):
            if type(event) is yaml.SequenceEndEvent:
                break
            item, line = self._value(event, (*keys, place)), _line(event)
            if take:
                take(item, line)
            else:
                items.append(item)
                lines[place] = line
        return items

    def _scalar(self, event: Any, keys: Keys) -> str | None:
        text: str = event.value
        if text in NULLS and not event.style and not event.tag:
            return None
        if self._environment is not None:
            text = _VARIABLE.sub(lambda match: self._variable(match, keys), text)
        return text.strip()

    def _variable(self, match: re.Match[str], keys: Keys) -> str:
        if match[0] == "$${":
            return "${"
        if not match[1]:
            self.faults.append(Fault(keys, "write a variable as ${NAME}, or $${ for the characters ${"))
        elif self._environment and match[1] in self._environment:
            return self._environment[match[1]]
        else:
            self.faults.append(Fault(keys, f"the environment variable {match[1]} is not set"))
        return match[0]


def _line(event: Any) -> int:
    line: int = event.start_mark.line
    return line + 1


def _stop(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
