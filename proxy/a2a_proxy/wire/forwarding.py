"""The forwarding headers, in which a load balancer tells an agent who called, and at which URL.

Agents believe them, since the proxy reaches them from loopback or from a trusted network.
"""

import re
from enum import Flag, auto

from multidict import CIMultiDict

from a2a_proxy.wire.memo import memoized


class Claim(Flag):
    """What a header says."""

    NONE = 0
    URL = auto()  # the scheme, host, port or prefix that the caller used
    CALLER = auto()  # its address, its user, or anything else that a balancer found out
    MESH_CERTIFICATE = auto()
    ALL = URL | CALLER | MESH_CERTIFICATE
    OVERRIDE = auto()  # Some servers act on it in place of what the rules saw, so it never passes.


# The first that matches a name decides.
_CLAIMS = {
    Claim.OVERRIDE: (
        r"x-(original|forwarded|envoy-original)-(url|uri|path|method)|x-rewrite-url|x-replaced-path"
        r"|(x-waws-)?unencoded-url|iis-wasurlrewritten"
    ),
    Claim.URL: r"x-forwarded-(proto|protocol|scheme|ssl|host|server|port|prefix)",
    Claim.MESH_CERTIFICATE: r"x-forwarded-client-cert",
    Claim.CALLER: (
        r"(x-)?forwarded(-.+)?|.{1,32}-forwarded-for|x-envoy-(external-address|internal)"
        r"|(.{1,32}-)?(client|connecti(ng|on)|originating|pseudo|real|remote|socket|(proxy)?user)-?ip(v[46])?"
        r"|(.{1,32}-)?(client|remote|viewer)-addr(ess)?"
        r"|(x-(tls-|arr-)?|cf-)?client-?(cert|certificate|dn|verify)(-.+)?"
        r"|(x-)?ssl-client(-.+)?|x-ssl-cert|(cf-cert|cloudfront-viewer-cert|x-amzn-mtls)-.+"
    ),
}
_QUOTES_CLOSED = re.compile(r'(?:[^"]|"(?:[^"\\]|\\.)*+")*+')
_URL_PAIR = re.compile(r'(proto|host)=([\w.:-]+|"[\w.:\[\]-]+")', re.IGNORECASE | re.ASCII)


@memoized(128)
def is_forwarding(name: str) -> bool:
    """Tells whether this is a forwarding header. It is cached, since `bool` of a Flag is slow."""
    return bool(_claim(name))


def has_any(headers: CIMultiDict[str]) -> bool:
    return any(map(is_forwarding, headers))


def rewrite(headers: CIMultiDict[str], believed: Claim, address: str | None) -> list[str]:
    """Drops the claims that are not believed, and returns the names of those that trust would have kept.

    The address that really connected becomes the last word of each usual header that claimed one. With no
    `address`, those headers are dropped too.
    """
    doubted = [name for name in dict.fromkeys(headers) if _claim(name) not in believed]
    added = _with_address(headers, believed, address) if address else {}
    for name in doubted:
        headers.popall(name, None)
    headers.update(added)
    return [name for name in doubted if _claim(name) is not Claim.OVERRIDE]


def _with_address(headers: CIMultiDict[str], believed: Claim, address: str) -> dict[str, str]:
    is_trusted, added = Claim.CALLER in believed, {}
    if claimed := headers.getall("X-Forwarded-For", None):
        added["X-Forwarded-For"] = ", ".join([*filter(None, claimed if is_trusted else ()), address])
    if claimed := headers.getall("Forwarded", None):
        own = f'for="[{address}]"' if ":" in address else f"for={address}"
        if is_trusted:  # An open quote would swallow the element that is added.
            closed = [value for value in claimed if value and _QUOTES_CLOSED.fullmatch(value)]
            added["Forwarded"] = ", ".join([*closed, own])
        else:
            first = claimed[0].partition(",")[0].split(";") if Claim.URL in believed else []
            added["Forwarded"] = ";".join([*filter(_URL_PAIR.fullmatch, map(str.strip, first)), own])
    if "X-Real-IP" in headers and not is_trusted:
        added["X-Real-IP"] = address
    return added


@memoized(128)
def _claim(name: str) -> Claim:
    """Returns what a header claims about the request.

    CGI-style servers read `_` as `-`, and no balancer writes it, so that spelling never passes.
    """
    spelled = name.lower().replace("_", "-")
    claim = next((claim for claim, names in _CLAIMS.items() if re.fullmatch(names, spelled)), Claim.NONE)
    return Claim.OVERRIDE if claim and "_" in name else claim
