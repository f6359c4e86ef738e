"""Decides whether an open stream's call would still be admitted, by the same rules that admitted it.

The call's credentials are not verified again and its message is gone, so only what is known of its parties
counts.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec.structs import replace

from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.config.rules import ContentRule
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.inbound.authn import withdrawn
from a2a_proxy.pipeline.open_streams import OpenStream
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import callers, passing, targets, users
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.refusal import ApprovalNeeded, Reason, Refusal
from a2a_proxy.wire.registry import Record

if TYPE_CHECKING:
    from a2a_proxy.pipeline import rule_runner
    from a2a_proxy.policy import variables
else:
    rule_runner = LazyModule("a2a_proxy.pipeline.rule_runner")
    variables = LazyModule("a2a_proxy.policy.variables")

_OF_CONTENT = ("message", "headers", "request")


def asked_of_http_registry(runtime: Runtime, stream: OpenStream) -> tuple[str, ...]:
    if not runtime.registry.http:
        return ()
    agent, facts = _present_agent(runtime, stream), stream.facts
    asks_for_caller = agent and not facts.is_outgoing and callers.asks_http_registry(agent, facts)
    names = (facts.caller.name if asks_for_caller else "", stream.peer)
    return tuple(name for name in names if name and name not in runtime.registry.file.by_did)


async def objection(runtime: Runtime, stream: OpenStream) -> Refusal | None:
    facts = stream.facts
    if refusal := runtime.services.blocks.known_objection(stream.parties):
        return refusal
    if not (agent := _present_agent(runtime, stream)):
        return Refusal(Reason.AGENT_NOT_FOUND, f"the agent {stream.agent.name} has left the proxy's config")
    if facts.is_outgoing:
        refusal = withdrawn.local_token(stream.agent, agent)
    else:
        facts = users.believed_now(agent, facts)
        facts = replace(facts, record=_record(runtime, stream, facts.caller.name))
        refusal = withdrawn.credential(stream.agent, agent, facts) or await _of_caller(agent, facts, stream)
    if refusal or not (stream.peer and agent.targets):
        return refusal
    return await _of_peer(agent, agent.targets, facts, stream, _record(runtime, stream, stream.peer))


def _present_agent(runtime: Runtime, stream: OpenStream) -> Agent | None:
    """Finds the stream's agent in the current config. An agent that was only renamed keeps its streams."""
    agents, old = runtime.config.agents, stream.agent
    agent = agents.get(old.name) or next((each for each in agents.values() if each.did == old.did), None)
    return agent if agent and (agent.targets if stream.facts.is_outgoing else agent.served) else None


def _record(runtime: Runtime, stream: OpenStream, name: str) -> Record | None:
    """Returns the registry's record of a name.

    If the HTTP registry has not answered, this is a perfect record, so that an outage ends no stream.
    """
    if name not in stream.asked:
        return runtime.registry.file.by_did.get(name)
    return stream.records.get(name, Record(name, name, url="unknown", trust_score=100))


async def _of_caller(agent: Agent, facts: Facts, stream: OpenStream) -> Refusal | None:
    refusal, binds = callers.decide(agent, facts)
    return refusal if binds else await _by_rules(agent, agent.rules, "rules", facts, stream)


async def _of_peer(
    agent: Agent, settings: Targets, facts: Facts, stream: OpenStream, peer: Record | None
) -> Refusal | None:
    if refusal := targets.still_allowed(settings, stream.peer, peer):
        return refusal
    if facts.is_outgoing and (refusal := passing.required(settings, bool(facts.user_name), "it has none")):
        return refusal
    return await _by_rules(agent, settings.rules, "targets.rules", facts, stream)


async def _by_rules(
    agent: Agent, rules: Sequence[ContentRule], key: str, facts: Facts, stream: OpenStream
) -> Refusal | None:
    """Runs the rules that refuse the call whatever it said: none after one that may have let it through."""
    if not (rules and agent.mode == "enforce"):
        return None
    lacks_score = facts.caller.name in stream.asked and facts.caller.name not in stream.records
    unknown = (*_OF_CONTENT, "caller.score") if lacks_score else _OF_CONTENT
    certain = takewhile(lambda rule: rule.then == "deny" or not _reads(rule, unknown), rules)
    if not (on_parties := [rule for rule in certain if not _reads(rule, unknown)]):
        return None
    refusal = await rule_runner.objection(
        on_parties, variables.CallVariables(agent, facts, stream.call, stream.peer), key
    )
    return None if isinstance(refusal, ApprovalNeeded) else refusal


def _reads(rule: ContentRule, prefixes: tuple[str, ...]) -> bool:
    return any(name.startswith(prefixes) for name in rule.when.reads)
