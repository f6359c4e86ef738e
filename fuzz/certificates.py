"""Forwarded certificates. An input is an `X-Forwarded-Client-Cert`, alone and before Envoy's own element.

What a caller wrote never changes whom Envoy names, and a name fits in a header and can be typed back.
"""

from collections.abc import Iterator

from a2a_proxy.crypto import certificates
from a2a_proxy.wire import caller_names, forwarded_cert
from fuzz.headers import header_value

SPIFFE_ID = "spiffe://example.org/ns/a"
ENVOYS = f'By=spiffe://example.org/b;Hash=00;Subject="CN=a";URI={SPIFFE_ID}', f'Subject="";URI={SPIFFE_ID}'


def seeds() -> Iterator[bytes]:
    yield from (element.encode() for element in ENVOYS)
    yield rb'Subject="CN=a\, b,emailAddress=c@d+O=\"e\""'
    yield b'URI=spiffe://a/b,Subject="/C=US/CN=Test Client";DNS=a'
    yield b'Cert="-----BEGIN%20CERTIFICATE-----%0AMAA%3D%0A-----END%20CERTIFICATE-----%0A"'


def check(data: bytes) -> None:
    written = header_value(data)
    if name := _name(written):
        assert name.isascii() and name.isprintable() and caller_names.read(name) == (name, "mtls")
    for element in ENVOYS:
        assert _name(f"{written},{element}") in (None, SPIFFE_ID)


def _name(header: str) -> str | None:
    try:
        return certificates.forwarded_name(forwarded_cert.last_element(header))
    except ValueError:
        return None
