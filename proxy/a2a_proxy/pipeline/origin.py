"""Protects the outbound and admin listeners from cross-site requests and DNS rebinding."""

from functools import lru_cache
from ipaddress import ip_address

from yarl import URL

from a2a_proxy.config.values import Address
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Headers

MAX_HOST = 260  # This is the longest name with a port.


def check(host: str, headers: Headers, listen: Address, public_url: str) -> None:
    """Raises Refusal for a request that a web page sent across origins, or through DNS rebinding."""
    if len(host) > MAX_HOST or not _is_ours(host, listen, public_url):
        advice = "the Host header is not this listener's; use its address, or set its public_url"
        raise Refusal(Reason.CALLER_DENIED, advice)
    origin = headers.get("Origin")
    foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
    if foreign or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise Refusal(Reason.CALLER_DENIED, "this listener takes no request from another origin's page")


@lru_cache(maxsize=256)
def _is_ours(host: str, listen: Address, public_url: str) -> bool:
    """Tells whether a `Host` names this listener.

    Any port passes, since ports may be forwarded. An IP address and `localhost` cannot be rebound by a page.
    """
    try:
        name = URL(f"//{host}").host
    except (ValueError, IndexError):
        return False
    if name in ("localhost", listen.host, URL(public_url).host):
        return True
    try:
        return ip_address(name or "").is_loopback or listen.wildcard
    except ValueError:
        return False
