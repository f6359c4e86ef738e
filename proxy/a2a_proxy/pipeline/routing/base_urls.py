"""Picks the route for a base URL, such as `/did/DID` or `/capability/NAME`."""

from typing import TYPE_CHECKING

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing.by_did import DidRoute
from a2a_proxy.pipeline.routing.peer_route import Entrance, PeerRoute
from a2a_proxy.wire import bases

if TYPE_CHECKING:
    from a2a_proxy.pipeline.routing import by_capability
else:
    by_capability = LazyModule("a2a_proxy.pipeline.routing.by_capability")


def find_route(ctx: Context, entrance: Entrance, path: str) -> tuple[PeerRoute, str]:
    """Returns the route of the base that `path` starts with, and what follows that base."""
    base, rest = bases.split(path)
    return (by_capability.CapabilityRoute if base.kind == "capability" else DidRoute)(
        ctx, entrance, base
    ), rest
