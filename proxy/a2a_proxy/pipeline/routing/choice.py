"""Chooses the interface of a card that a call goes to."""

from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.wire import offers, versions
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal, quoted


def as_it_is(call: Call, card: ResolvedCard, located: Interface | None) -> Interface:
    """Returns the interface that takes the call, among those at the `located` one's URL if that is given.

    One server may hold several agents and tell them apart by tenant, so a call reaches only a tenant that
    its own agent's card lists. Raises AGENT_NOT_FOUND.
    """
    interface = _with_the_tenant(call, card, located)
    versions.check_interface(call, interface, card.interfaces)
    return interface


def or_nearest(call: Call, card: ResolvedCard, located: Interface | None) -> Interface:
    """Returns an interface that takes the call as it is, or else the one to translate it for."""
    codec = CODECS[call.binding]
    if call.method or not codec.is_a2a:  # No other form has an extension's method.
        return as_it_is(call, card, located if located and located.upstream else None)
    tenant = _stated_tenant(call, None)
    listed = [each for each in card.spoken if not tenant or each.tenant == tenant]
    if own := [each for each in codec.choices(listed, call) if each.version == call.version]:
        at_its_url = (each for each in own if located and each.suffix == located.suffix)
        return as_it_is(call, card, next(at_its_url, own[0]))
    if found := offers.nearest(listed, call, card.card):
        return found
    raise _unknown_tenant(tenant) if tenant else _no_interface(call)


def _with_the_tenant(call: Call, card: ResolvedCard, located: Interface | None) -> Interface:
    tenant = _stated_tenant(call, located)
    if located and located.tenant == tenant:
        return located
    fitting = [each for each in card.interfaces if each.binding is call.binding]
    if located:
        fitting = [
            each for each in fitting if (each.suffix, each.version) == (located.suffix, located.version)
        ]
    else:
        fitting = CODECS[call.binding].choices(card.interfaces, call)
    if not fitting:
        raise _no_interface(call)
    if found := next((each for each in fitting if each.tenant == tenant), None if tenant else fitting[0]):
        return found
    raise _unknown_tenant(tenant)


def _stated_tenant(call: Call, located: Interface | None) -> str:
    tenant = CODECS[call.binding].stated_tenant(call)
    if call.version != V10 and (tenant or (located and located.tenant)):
        advice = (
            "A2A 0.3 cannot name a tenant; call with none, or with A2A 1.0 where the agent's card has one"
        )
        raise Refusal(Reason.AGENT_NOT_FOUND, advice)
    return tenant


def _no_interface(call: Call) -> Refusal:
    advice = f"the agent has no {call.binding} interface of A2A {call.version}; see its card"
    return Refusal(Reason.AGENT_NOT_FOUND, advice)


def _unknown_tenant(tenant: str) -> Refusal:
    advice = f"the tenant {quoted(tenant)} is not in this agent's card; send the one that is, or none"
    return Refusal(Reason.AGENT_NOT_FOUND, advice)
