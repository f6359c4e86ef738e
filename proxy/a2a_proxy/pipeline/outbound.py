"""The path of a call from a local agent to a peer."""

from functools import partial
from hashlib import sha256
from urllib.parse import unquote

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline import (
    capability,
    credentials,
    discover,
    forwarding,
    info,
    origin,
    own_card,
    peer_card,
    relay,
    scopes,
)
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.routes import Route
from a2a_proxy.pipeline.sending import Sender
from a2a_proxy.pipeline.verifying import Verifier
from a2a_proxy.policy.facts import ANONYMOUS, SIGNED
from a2a_proxy.wire import bases, cards
from a2a_proxy.wire.interfaces import below
from a2a_proxy.wire.refusal import NotSent, Reason, Refusal
from a2a_proxy.wire.traffic import TARGET, Binding, Reply


async def handle(exchange: Exchange) -> Reply:
    listener, request = exchange.runtime.config.outbound, exchange.call.request
    assert listener
    if exchange.call.binding is Binding.GRPC:
        call = await exchange.decode(Binding.GRPC, request.path)
        path = request.trust.get(TARGET) or exchange.host or call.tenant
    else:
        origin.check(exchange.host, request.headers, listener.listen, listener.public_url)
        path = request.path
    agent, prefix = _sender(exchange, path)
    exchange.agent, path, reading = agent, path[len(prefix) :], request.method in ("GET", "HEAD")

    if reading and path.removesuffix("/") == "/discover":
        return await discover.reply(exchange, agent)
    if (scoped := below(path, "/scopes")) is not None:
        return await scopes.manage(exchange, agent, scoped)
    base, path = bases.split(path)
    route, witness = capability.route(exchange, agent, base), Verifier(exchange, agent)
    exchange.decorate = partial(info.add, exchange, route, witness)
    relocate = partial(peer_card.relocated, route, listener, listener.public_url + prefix, prefix)
    if reading and path in cards.PATHS:
        exchange.document = "card"
        return own_card.reply(request, await relocate(await peer_card.of(route)))

    method = next((each for each in SIGNED if each in route.targets.sign), ANONYMOUS)
    exchange.note(caller=agent.did, method=method)
    exchange.witness = witness
    await route.understand(path)
    reply = await _call(exchange, route, witness)
    if exchange.call.operation.gives == "card" and not exchange.opened:
        await forwarding.rewrite_card(exchange, reply, relocate)
    return reply


async def _call(exchange: Exchange, route: Route, witness: Verifier) -> Reply:
    call, store, by_capability = exchange.call, exchange.runtime.store, route.base.kind == "capability"
    scope = None
    if (name := call.request.trust.get("Trust-Scope")) is not None:
        scope = scopes.Scope(exchange, route.agent, name, route.base.name if by_capability else "")
    sender = Sender(witness, scope)
    witness.learners = [route.learn, scope.learn] if scope else [route.learn]
    # Nothing is sent whose receipt could not be stored just now.
    await (scope.load(store) if scope else exchange.runtime.services.recorder.check())
    if by_capability:
        credentials.withhold(call.request)

    peer, interface = await route.choose(scope.remembered_peer() if scope else "")
    while True:
        try:
            reply = await route.send(interface, partial(sender.send, peer, interface))
            reply = await relay.deliver(exchange, reply)
        except NotSent:
            witness.lane = "refused"
            if not (following := await route.another()):
                raise
        else:
            if not (witness.unreached and (following := await route.another())):
                return reply
        peer, interface = following


def _sender(exchange: Exchange, path: str) -> tuple[Agent, str]:
    """The local agent, and the start of the path if that holds its token."""
    runtime, token, prefix = exchange.runtime, exchange.call.request.trust.get("Trust-Token"), ""
    if path.startswith("/t/"):
        prefix = "/t/" + path[3:].partition("/")[0]
        token = unquote(prefix[3:])
    if token is not None:
        agent = runtime.senders_by_token.get(sha256(token.encode(errors="replace")).digest())
    else:
        agent = runtime.senders[0] if len(runtime.senders) == 1 and not runtime.senders_by_token else None
    if agent:
        return agent, prefix
    if not runtime.senders:
        raise Refusal(Reason.CALLER_DENIED, "no agent here has `targets`; add them to the one that calls")
    advice = (
        "send the content of the agent's targets.token_file as Trust-Token, or start the path with /t/TOKEN"
    )
    raise Refusal(Reason.CREDENTIAL_INVALID, advice)
