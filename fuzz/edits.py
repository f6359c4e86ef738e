"""Edits of a YAML file. An input is the file, to which `peer add`, `rotate` and their like make changes.

An edit is refused, or PyYAML reads the result as the file with just that change. Adding keeps every comment.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from a2a_proxy.config.editing import Draft
from a2a_proxy.config.errors import ConfigError

PATH = Path("registry.yaml")
ENTRY = {"did": "did:web:new.example", "name": 'a: "b" #c\n- é', "capabilities": ["null", "x, y"]}


def seeds() -> Iterator[bytes]:
    yield b"# peers\nagents:\n  - did: did:web:a  # first\n    name: 'A'\n\n  - {did: did:web:b}\n# end\n"
    yield b"\xef\xbb\xbf---\r\nagents:\r\n- &a\r\n  description: |\r\n    two\r\n    lines\r\nother: *a\r\n"
    yield b'{\n  "agents": [\n    {"did": "did:web:a", "capabilities": ["b"]}\n  ]\n}\n'
    yield from (b"agents: []  # none\n", b"agents:\nnetwork:\n  allow: 10.0.0.0/8")


def check(data: bytes) -> None:
    try:
        draft = Draft(PATH, data)
    except ConfigError as error:
        assert all(line.startswith((str(PATH), "and ")) for line in str(error).split("\n"))
        return
    before = _read(data)
    if not (isinstance(before, dict) and isinstance(entries := before.get("agents"), list)) or "<<" in before:
        return
    with suppress(ConfigError):
        draft.append(("agents",), ENTRY)
        assert _read(draft.raw) == before | {"agents": [*entries, ENTRY]}
        assert draft.raw.count(b"#") >= data.count(b"#")
        draft.set(("agents", len(entries), "name"), "plain")
        assert _read(draft.raw) == before | {"agents": [*entries, ENTRY | {"name": "plain"}]}
        draft.remove(("agents", len(entries)))
        after = _read(draft.raw)
        assert after | {"agents": after["agents"] or []} == before


class _Loader(yaml.CBaseLoader):
    def construct_scalar(self, node: yaml.Node) -> str:
        """The proxy too ignores the space around a value."""
        return node.value.strip()


def _read(raw: bytes) -> Any:
    with suppress(yaml.YAMLError):
        return yaml.load(raw, _Loader)
