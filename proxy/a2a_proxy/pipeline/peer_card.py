"""A peer's card as it is served under a base URL, where it points back at the proxy."""

from a2a_proxy.config.models import Listener
from a2a_proxy.pipeline import own_card
from a2a_proxy.pipeline.routes import Route
from a2a_proxy.wire import cards, interfaces
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding


async def of(route: Route) -> Card:
    peer = await route.any_peer()
    if peer.record.protocol != "a2a":
        raise Refusal(Reason.AGENT_NOT_FOUND, f"{peer.record.did} is not an A2A agent, and has no card")
    return peer.described.card


async def relocated(route: Route, listener: Listener, public: str, prefix: str, card: Card) -> Card:
    """Bases follow the URL `public`. gRPC has no path, so there `prefix` and the base are the tenant."""
    assert route.record
    peer_url, listed = interfaces.web_url(route.record.url), cards.interfaces(card)
    behind = interfaces.of_peer(listed, peer_url, route.record.trusted) if peer_url else {}
    tenant, open_door, door = prefix + route.base.path, route.exchange.runtime.services.grpc_door, None
    if (
        open_door
        and not route.agent.gateway
        and any((i.binding, i.version) == (Binding.GRPC, V03) for i in listed)
    ):
        door = await open_door(tenant)  # 0.3 has no tenant either

    def move(entry: Listed) -> Listed | None:
        if not (interface := behind.get(entry)):
            return None
        if entry.binding is Binding.GRPC:
            address = listener.grpc_public_address if entry.version == V10 else door
            return (
                entry._replace(url=address, tenant=tenant if entry.version == V10 else "")
                if address
                else None
            )
        if route.base.kind == "capability":  # the card of one must serve for all
            interface = next(plain for plain in interfaces.PLAIN if plain.binding is entry.binding)
            entry = entry._replace(tenant="")
        return entry._replace(url=interfaces.public_url(interface, public + route.base.path))

    return own_card.relocated(card, move, route.targets.prefer)
