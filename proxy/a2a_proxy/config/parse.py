"""Parses text into values. Each function raises ValueError with what it expected, and quotes no secret."""

import ipaddress
import re
from importlib import import_module
from urllib.parse import urlsplit

from a2a_proxy.config.values import Address, Plugin, Rate
from a2a_proxy.crypto.did import is_did

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
BYTES = {"b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30}

_QUANTITY = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]*)")
_HOST = re.compile(r"[a-z0-9_]([a-z0-9._-]*[a-z0-9_])?")
_PLUGIN = re.compile(r"\w+(\.\w+)*:\w+")


def duration(text: str) -> float:
    return _quantity(text, SECONDS, "expected a duration with a unit, such as 500ms, 30s, 5m, 12h or 7d")


def period(text: str) -> float:
    if not (seconds := duration(text)):
        raise ValueError("must be longer than 0")
    return seconds


def size(text: str) -> int:
    count = int(_quantity(text, {"": 1, **BYTES}, "expected a size in B, KiB, MiB or GiB, such as 16MiB"))
    if not count:
        raise ValueError("must be at least one byte")
    return count


def room(text: str) -> int:
    """Parses a size of at least 10 KiB. A size that forgot its unit would have every receipt pruned."""
    if (count := size(text)) < 10 * BYTES["kib"]:
        raise ValueError(f"{count} bytes would keep next to no receipts; give a unit, such as 600MiB")
    return count


def _quantity(text: str, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(text.lower())
    if text == "0":
        return 0.0
    if not match or match[2] not in units:
        raise ValueError(expected)
    return float(match[1]) * units[match[2]]


def rate(text: str) -> Rate:
    calls, _, per = (part.strip() for part in text.partition("/"))
    try:
        if re.fullmatch(r"[1-9][0-9]{0,8}", calls):
            return Rate(int(calls), period(per if per[:1].isdigit() else f"1{per}"))
    except ValueError:
        pass
    raise ValueError("expected calls and a period, such as 100/s, 600/m or 20/10s")


def address(text: str) -> Address:
    name, _, port = text.lower().rpartition(":")
    try:
        if re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536:
            bracketed = name.startswith("[") and name.endswith("]")
            return Address(str(ipaddress.IPv6Address(name[1:-1])) if bracketed else host(name), int(port))
    except ValueError:
        pass
    raise ValueError('expected a host and a port from 1 to 65535, such as 127.0.0.1:8080 or "[::1]:8080"')


def host(text: str) -> str:
    name = text.lower().removesuffix(".")
    if not _HOST.fullmatch(name) or any(not 0 < len(label) < 64 for label in name.split(".")):
        raise ValueError("expected a host name with no scheme or port, such as hotels.example.com")
    return name


def network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        interface = ipaddress.ip_interface(text)
    except ValueError:
        raise ValueError("expected an address or a CIDR, such as 10.0.0.0/8") from None
    if interface.ip != interface.network.network_address:
        raise ValueError(f"has host bits set; write {interface.network} or {interface.ip}")
    return interface.network


def url(text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in text or not text.isprintable():
        raise ValueError("expected an http:// or https:// URL, such as http://127.0.0.1:9000")
    if "@" in parts.netloc or "#" in text:
        raise ValueError("the URL must have no user name, password or #fragment")
    return parts.scheme + text[len(parts.scheme) :]


def base_url(text: str) -> str:
    """Parses a URL to which paths will be added."""
    if "?" in url(text):
        raise ValueError("the URL must have no ?query")
    return url(text)


def path(text: str) -> str:
    segments = text.strip("/").split("/") if text.strip("/") else []
    if not all(re.fullmatch(r"[A-Za-z0-9._~-]+", s) and s not in (".", "..") for s in segments):
        raise ValueError("expected a path of letters, digits and . _ ~ -, such as /agents/hotels")
    return "".join(f"/{segment}" for segment in segments)


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text):
        raise ValueError(
            "a name has up to 64 ASCII letters, digits and . _ -, and starts with a letter or digit"
        )
    return text


def header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text):
        raise ValueError("expected the name of a header, query parameter or cookie, such as X-API-Key")
    return text


def word(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError("expected one scope, with no spaces")
    return text


def did(text: str) -> str:
    if not is_did(text):
        raise ValueError("expected a DID, such as did:key:z6Mk... or did:web:hotels.example.com")
    return text


def wallet(text: str) -> str:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", text):
        raise ValueError("expected a wallet address: 0x and 40 hex digits")
    return "0x" + text[2:]


def user_glob(text: str) -> str:
    if re.fullmatch(r"0x[0-9a-f]{40}|[0-9a-fx]+[*?][0-9a-fx*?]*", text.lower()):
        return text.lower()
    if not re.fullmatch(r"jwt:.+#.+|(?:j|jw|jwt|jwt:.*)?[*?].*", text):
        if text.startswith("jwt:"):
            raise ValueError("expected jwt:ISSUER#SUBJECT; in YAML, a # after a space starts a comment")
        raise ValueError("expected a wallet address (0x and 40 hex digits), jwt:ISSUER#SUBJECT, or a glob")
    return text


def key_hash(text: str) -> bytes:
    if not (match := re.fullmatch(r"sha256:\s*([0-9a-f]{64})", text.lower())):
        raise ValueError(
            "expected sha256: and 64 hex digits, not the key itself (`a2a-proxy apikey` makes both)"
        )
    return bytes.fromhex(match[1])


def plugin(text: str) -> Plugin:
    if not _PLUGIN.fullmatch(text):
        raise ValueError("expected package.module:function")
    module, _, attribute = text.partition(":")
    try:
        function = getattr(import_module(module), attribute)
    except Exception as error:  # importing runs the module, which may raise anything
        raise ValueError(f"cannot import {text}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise ValueError(f"{text} is not a function")
    return Plugin(text, function)
