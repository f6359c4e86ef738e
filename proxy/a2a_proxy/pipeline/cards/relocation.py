"""Points a card's interfaces at the proxy. A client calls whatever URL a card gives."""

from typing import TYPE_CHECKING, NamedTuple

from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.lazy import LazyModule
from a2a_proxy.wire import card_rewriting, card_security, cards, interfaces, offers
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.wire.translation import cards as card_versions
else:
    card_versions = LazyModule("a2a_proxy.wire.translation.cards")


class Mount(NamedTuple):
    """Where the proxy serves a card's interfaces. Those of gRPC are dropped where they have no address."""

    url: str
    grpc_address: str | None
    grpc_address_03: str | None
    grpc_tenant: str | None  # It stands for the base URL. With None, the agent's own tenant stays.
    generic: bool = False  # The card must serve for any of several agents.
    prefer: tuple[str, ...] = ()
    plain_scopes: bool = False  # The client reads a requirement's scopes only as a bare list.
    peers_url: str = ""  # The base URLs of peers follow this.
    translates: bool = False  # Every version and binding is served.
    translate_key: str = "translate"  # This setting turns that on.
    only_v10: bool = False  # No client of 0.3 will read the card, so translation adds none of its fields.


def relocate(source: ResolvedCard, card: Card, mount: Mount) -> Card:
    """Returns an unsigned copy of the card. Raises Refusal if none of its interfaces can be served."""
    listed = cards.interfaces(card)
    behind = source.resolve(listed)
    moved = card_rewriting.relocated(
        card, lambda entry: _moved(entry, behind.get(entry), mount), mount.prefer
    )
    if listed and not behind:
        raise Refusal(
            Reason.INVALID_AGENT_RESPONSE, "no interface in the agent's card has an HTTP URL; correct it"
        )
    if mount.translates:
        return _in_every_form(moved, mount)
    if listed and not cards.interfaces(moved):
        raise Refusal(Reason.AGENT_NOT_FOUND, f"the agent {only_grpc(mount.translate_key)}")
    return moved


def only_grpc(translate_key: str) -> str:
    return f"speaks only gRPC, which needs a gRPC client and a grpc_listen, or {translate_key}: true"


def with_scopes(card: Card, mount: Mount) -> Card:
    """Returns the card with its scopes in the form that the client reads."""
    return (card_security.with_plain_scopes if mount.plain_scopes else card_security.with_wrapped_scopes)(
        card
    )


def lists_grpc_03(card: Card) -> bool:
    return any(not CODECS[each.binding].has_url and each.version != V10 for each in cards.interfaces(card))


def _in_every_form(card: Card, mount: Mount) -> Card:
    """Adds the interfaces that translation offers.

    The agent's own forms come first, so that a client which can use one of them does.
    """
    own = cards.interfaces(card)
    added = (
        each if CODECS[each.binding].has_url else _on_grpc(each, mount)
        for each in offers.missing(own, mount.url)
    )
    spelled = card_versions.in_version(card, V10) if mount.only_v10 else card_versions.in_both(card)
    listed = card_rewriting.listing(spelled, [*own, *filter(None, added)], mount.prefer)
    return card_rewriting.without_old_listing(listed) if mount.only_v10 else listed


def _on_grpc(entry: Listed, mount: Mount) -> Listed | None:
    address = mount.grpc_address if entry.version == V10 else mount.grpc_address_03
    if mount.grpc_tenant is not None:
        entry = entry._replace(tenant=mount.grpc_tenant if entry.version == V10 else "")
    return entry._replace(url=address) if address else None


def _moved(entry: Listed, interface: Interface | None, mount: Mount) -> Listed | None:
    if not interface:
        return None
    if not CODECS[entry.binding].has_url:
        return _on_grpc(entry, mount)
    if mount.generic:
        interface = next(each for each in interfaces.GENERIC if each.binding is entry.binding)
        entry = entry._replace(tenant="")
    return entry._replace(url=interfaces.public_url(interface, mount.url))
