"""Inputs as the HTTP parser would pass them on."""

import re

_CONTROLS = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_NAME = re.compile(rb"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


def header_value(data: bytes) -> str:
    return _CONTROLS.sub(b"", data).strip(b" \t").decode(errors="surrogateescape")


def header_pairs(data: bytes) -> list[tuple[str, str]]:
    """Takes a line for each header, and leaves out those that have no name."""
    lines = (line.partition(b":") for line in data.split(b"\n"))
    return [(name.decode(), header_value(value)) for name, _, value in lines if _NAME.fullmatch(name)]
