"""Routes an inbound call to the agent behind the proxy, or through a gateway to a peer.

The route is all that sets a gateway apart. It admits a call by its `callers` as any agent does, and it
never signs that call, since it would then vouch for a stranger's words.
"""

from typing import TYPE_CHECKING

from a2a_proxy.config.models import Agent
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import base_urls
from a2a_proxy.pipeline.routing.local import LocalRoute
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.pipeline.routing.route import Route

if TYPE_CHECKING:
    from a2a_proxy.pipeline.routing import replicas
else:
    replicas = LazyModule("a2a_proxy.pipeline.routing.replicas")


def find_route(ctx: Context, agent: Agent, path: str) -> tuple[Route, str]:
    """Returns the route, and what follows its base URL in `path`, which follows the agent's own."""
    if agent.gateway:
        return base_urls.find_route(ctx, gateway_entrance(ctx, agent), path)
    return (replicas.ReplicaRoute if agent.has_replicas else LocalRoute)(ctx, agent), path


def gateway_entrance(ctx: Context, agent: Agent) -> Entrance:
    assert agent.targets, "the config gives every gateway `targets`"
    url = ctx.runtime.public_urls[agent.name]
    return Entrance(agent, agent.targets, url, ctx.runtime.grpc_address, f"/{agent.name}")
