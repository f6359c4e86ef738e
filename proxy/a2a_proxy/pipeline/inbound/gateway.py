"""A gateway admits a call by its `callers`, as any agent does, and its `targets` pick the peer.

It never signs that call, since it would then vouch for a stranger's words.
"""

from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import base_urls
from a2a_proxy.pipeline.routing.peer_route import Entrance, PeerRoute


def entrance(ctx: Context, agent: Agent) -> Entrance:
    runtime, targets = ctx.runtime, agent.targets or Targets()
    return Entrance(agent, targets, runtime.public_urls[agent.name], runtime.grpc_address, f"/{agent.name}")


def find_route(ctx: Context, agent: Agent, path: str) -> tuple[PeerRoute, str]:
    return base_urls.find_route(ctx, entrance(ctx, agent), path)
