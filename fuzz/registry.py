"""The registry file. An input is read by the shortcut, in parts as a large file is, and by the full reader.

All three give the same records, or the same error.
"""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path
from unittest.mock import patch

from a2a_proxy.config import registry_entry, registry_parts, registry_shortcut, yaml_to_json, yaml_worker
from a2a_proxy.config.errors import ConfigError
from a2a_proxy.config.registry_file import parse_registry


def seeds() -> Iterator[bytes]:
    yield (
        b"# peers\nagents:\n  - did: did:web:a\n    name: 'A'\n    trust_score: 7.5\n    url: http://a:1/b\n"
        b'  - did: "did:web:b"\n    capabilities: [a, b]\n    description: >\n      c\n    status: ~\n'
    )
    yield b"agents: [{did: 'did:web:a', battle_tested: true}, {did: 'did:web:b', name: \"\\u00e9\"}]"
    yield b'{"agents": [{"did": "did:web:a", "trust_score": 90, "capabilities": ["a"], "name": null}]}'


def check(data: bytes) -> None:
    with (
        patch.object(registry_shortcut, "records_in", lambda *_: None),
        patch.object(registry_entry, "_usual", lambda _: None),
    ):
        in_full = _read(data)
    assert _read(data) == in_full
    with (
        patch.object(registry_shortcut, "LARGE_BYTES", 0),
        patch.object(registry_parts, "PART_BYTES", 1),
        patch.object(yaml_worker, "as_json", _in_this_process),
    ):
        assert _read(data) == in_full


def _in_this_process(parts: Iterable[bytes]) -> Iterator[bytes | None]:
    yield from map(yaml_to_json.rewritten, parts)


def _read(data: bytes) -> str:
    try:
        return repr([astuple(record) for record in parse_registry(Path("registry.yaml"), data)])
    except ConfigError as error:
        return str(error)
