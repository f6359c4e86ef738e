"""The fast path for a valid registry file with flat entries. It tracks no lines and reports no errors."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from a2a_proxy.config import document
from a2a_proxy.config.document import JSON_OPENING, NULLS
from a2a_proxy.lazy import LazyModule
from a2a_proxy.wire.registry import Record

if TYPE_CHECKING:
    from a2a_proxy.config import registry_parts, yaml_worker
else:
    yaml_worker = LazyModule("a2a_proxy.config.yaml_worker")
    registry_parts = LazyModule("a2a_proxy.config.registry_parts")

Convert = Callable[[dict[str, Any]], Record]

LARGE_BYTES = 2**21  # A smaller file is read before a worker would have started.

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")  # YAML has no such escape.
_DECIMAL_SCORE = re.compile(rb'("trust_score": )([0-9]+\.[0-9]+)')
_FAULTS = (ValueError, TypeError, AttributeError, RecursionError, yaml.YAMLError)
_OPENING = [
    yaml.StreamStartEvent,
    yaml.DocumentStartEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceStartEvent,
]
_CLOSING = [MappingEndEvent, yaml.DocumentEndEvent, yaml.StreamEndEvent]


def records_in(raw: bytes, convert: Convert) -> tuple[Record, ...] | None:
    """Returns None for a file that has a fault, an alias or a tag, and so needs `document.parse`.

    `convert` gets each entry as that would give it, and may raise ValueError.
    """
    try:
        if JSON_OPENING.match(raw) and not _SURROGATE.search(raw):
            found = _from_json(raw, convert)
        elif len(raw) > LARGE_BYTES:
            found = tuple(_from_parts(raw, convert))
        else:
            found = tuple(map(convert, _yaml_entries(raw)))
        is_sound = len({each.did for each in found}) == len(found)
    except _FAULTS:
        return None  # Something has a fault, or another shape than is expected here.
    return found if is_sound else None


def _from_parts(raw: bytes, convert: Convert) -> Iterator[Record]:
    with closing(yaml_worker.as_json(part for part, _ in registry_parts.parts(raw))) as texts:
        for part, was_cut in registry_parts.parts(raw):
            records = _from_part(part, next(texts, None), convert)
            if was_cut and not (records and records[-1].did == registry_parts.LAST_DID):
                raise ValueError("a cut that is not between two entries")
            yield from records[:-1] if was_cut else records


def _from_part(part: bytes, as_json: bytes | None, convert: Convert) -> tuple[Record, ...]:
    if as_json:
        with suppress(*_FAULTS):  # Only in a score does it not matter how a decimal was spelled.
            text = _DECIMAL_SCORE.sub(lambda score: b'%s"%s"' % score.groups(), as_json)
            return _from_json(text, convert, decimal=_refuse)
    return tuple(map(convert, _yaml_entries(part)))


def _refuse(decimal: str) -> NoReturn:
    raise ValueError("a decimal that may have been respelled")


def _yaml_entries(raw: bytes) -> Iterator[dict[str, Any]]:
    events = document.events(raw)
    opening = list(islice(events, len(_OPENING)))
    if (
        list(map(type, opening)) != _OPENING
        or opening[3].value != "agents"
        or opening[2].tag
        or opening[4].tag
    ):
        raise ValueError("not a list of agents")
    while type(start := next(events)) is MappingStartEvent and not start.tag:
        entry: dict[str, Any] = {}
        while type(key := next(events)) is not MappingEndEvent:
            name, value = key.value, next(events)
            if value.tag or name in entry:
                raise ValueError("a tag, or a duplicate key")
            if type(value) is SequenceStartEvent:
                entry[name] = _yaml_texts(events)
            else:
                entry[name] = None if (text := value.value) in NULLS and not value.style else text.strip()
        yield entry
    if type(start) is not SequenceEndEvent or list(map(type, islice(events, len(_CLOSING)))) != _CLOSING:
        raise ValueError("more than a list of entries")


def _yaml_texts(events: Iterator[Any]) -> list[str]:
    texts = []
    while type(item := next(events)) is not SequenceEndEvent:
        if item.tag or item.value in NULLS:
            raise ValueError("not plain text")
        texts.append(item.value.strip())
    return texts


def _from_json(raw: bytes, convert: Convert, decimal: Callable[[str], str] = str) -> tuple[Record, ...]:
    """Reads the entries from JSON.

    `json` is several times quicker than the YAML parser. Each entry is converted as it ends.
    """

    def built(pairs: list[tuple[str, Any]]) -> Record | tuple[Any, ...]:
        if len(pairs) == 1 and pairs[0][0] == "agents" and isinstance(pairs[0][1], list):
            return tuple(pairs[0][1])
        entry = {key: value.strip() if type(value) is str else _as_yaml(value) for key, value in pairs}
        if len(entry) != len(pairs):
            raise ValueError("a duplicate key")
        return convert(entry)

    text = raw.decode("utf-8-sig")
    found = json.loads(text, object_pairs_hook=built, parse_int=str, parse_float=decimal, parse_constant=str)
    if not isinstance(found, tuple):
        raise ValueError("not a list of agents")
    return found


def _as_yaml(value: Any) -> str | list[str] | None:
    """Raises TypeError for anything but a flag, a null or a list of texts."""
    if isinstance(value, list):
        return list(map(str.strip, value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is not None:
        raise TypeError("a mapping within an entry")
    return None
