"""Forwarding headers. An input is a request's header lines.

A stranger's claims are all dropped, other headers stay, and the last word is the address that connected.
"""

from collections.abc import Iterator

from aiohttp.test_utils import make_mocked_request

from a2a_proxy.wire import forwarding
from a2a_proxy.wire.forwarding import Claim
from a2a_proxy.wire.traffic import Headers
from fuzz.headers import header_pairs

ADDRESS = "192.0.2.7"


def seeds() -> Iterator[bytes]:
    yield b'Forwarded: for="[::1]";proto=https;host="a:1", for=b\nX-Forwarded-For: 10.0.0.1, x\nAccept: a'
    yield b'X-Real-IP: 10.0.0.1\nX_Forwarded_For: a\nX-Original-URL: /b\nForwarded: by="a\\"b"\nforwarded: "'


def check(data: bytes) -> None:
    pairs = header_pairs(data)
    for believed in (Claim.NONE, Claim.URL, Claim.ALL):
        forwarding.rewrite(headers := Headers(pairs), believed, ADDRESS)
        assert _plain(list(headers.items())) == _plain(pairs)
        claims = {value for name, value in headers.items() if forwarding.is_forwarding(name)}
        assert believed or claims <= {ADDRESS, f"for={ADDRESS}"}
        if lines := headers.getall("X-Forwarded-For", None):
            assert ",".join(lines).rpartition(",")[2].strip() == ADDRESS
        if lines := headers.getall("Forwarded", None):
            sent = [("Forwarded", line.encode(errors="replace").decode()) for line in lines]
            elements = make_mocked_request("GET", "/", sent).forwarded
            assert elements[-1].get("for") == ADDRESS and (believed is Claim.ALL or len(elements) == 1)


def _plain(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for pair in pairs if not forwarding.is_forwarding(pair[0])]
