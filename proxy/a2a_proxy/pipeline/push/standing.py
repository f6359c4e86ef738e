"""Checks that a subscription's other party is still allowed, since a task may last for days.

It runs the rules that admitted the call, on as much as the subscription keeps of the call's parties.
"""

from math import inf

from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import callers, targets
from a2a_proxy.policy.facts import Caller, Facts, User


async def check(runtime: Runtime, relay: PushRelay, subscribed: Subscription) -> None:
    """Raises the refusal of a block, of a rule of `targets` on the peer, or of a rule on the caller."""
    agent = relay.agent
    if blocked := await runtime.services.blocks.objection((*subscribed.names, subscribed.peer)):
        raise blocked
    if subscribed.peer and agent.targets:
        record = await runtime.registry.agent(subscribed.peer)
        if refusal := targets.still_allowed(agent.targets, subscribed.peer, record):
            raise refusal
    if relay.side == "inbound" and agent.mode == "enforce":
        await _check_caller(runtime, agent, subscribed)


async def _check_caller(runtime: Runtime, agent: Agent, subscribed: Subscription) -> None:
    """Raises Refusal if the caller is no longer allowed. An expired token or grant does not count."""
    parties = subscribed.parties
    facts = Facts(
        Caller(parties.get("caller", ""), parties["method"]),
        identities=tuple(subscribed.identities),
        user=User(parties["user"], expires=inf) if "user" in parties else None,
    )
    if name := facts.caller.name:
        record = await runtime.registry.caller(name, callers.asks_http_registry(agent, facts))
        facts = replace(facts, record=record)
    refusal, binds = callers.decide(agent, facts)
    if refusal and binds:
        raise refusal
