"""The types that a config's values have once they are loaded."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import translate
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple


class Address(NamedTuple):
    host: str  # without brackets
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        """Tells whether only this machine can connect."""
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")


class Rate(NamedTuple):
    calls: int
    period: float


# These find the part of a glob that says who issued a name. No wildcard in it matches the separator, or
# `did:web:*.example.com` would match a path on anybody's host, and `jwt:*#admin` the subject `eve#admin`.
_AUTHORITIES = {":": re.compile(r"did:web:[^:]*\."), "#": re.compile(r"(?:jwt:|\*)[^#]*#")}


def _as_regex(glob: str) -> str:
    for separator, authority in _AUTHORITIES.items():
        if found := authority.match(glob):
            within = re.escape(found[0]).replace(r"\*", f"[^{separator}]*").replace(r"\?", f"[^{separator}]")
            return within + translate(glob[found.end() :].replace("[", "[[]"))
    return translate(glob.replace("[", "[[]"))


class Globs:
    """Patterns with `*` and `?`, matched against whole values."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        self._regex = re.compile("|".join(map(_as_regex, self.patterns)) or "(?!)")

    def __contains__(self, value: object) -> bool:
        return isinstance(value, str) and self._regex.match(value) is not None


class UserGlobs(Globs):
    """Letter case matters in a token's subject, and not in a wallet's address."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        super().__init__(patterns)
        self._wallets = Globs(map(str.lower, self.patterns))

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str) and value.startswith("0x"):
            return value.lower() in self._wallets
        return super().__contains__(value)


@dataclass(frozen=True)
class Secret:
    """The content of a file, without surrounding space."""

    path: Path
    text: str = field(repr=False)


@dataclass(frozen=True)
class Plugin:
    """A `package.module:function`, imported."""

    name: str
    function: Callable[..., Any]
