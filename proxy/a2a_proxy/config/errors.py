"""The errors in a config file, each with its location."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

Keys = tuple[str | int, ...]


class WordedError(Exception):
    """Its text is written for the operator, so a command prints that and no traceback."""


class ConfigError(WordedError):
    """A file cannot be used. The text is the whole message, one fault a line."""


class Fault(NamedTuple):
    keys: Keys
    message: str
    line: int | None = None  # where the keys alone do not tell


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a clause that suggests the closest known word, or else lists them all."""
    known = list(known)
    match = nearest(word, known)
    return f"did you mean `{match}`?" if match else f"expected one of: {', '.join(known)}"


def nearest(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), spellings, n=1)
    return spellings[matches[0]] if matches else None


def printable(text: str) -> str:
    """Escapes text so that it stays on its line and cannot control a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
