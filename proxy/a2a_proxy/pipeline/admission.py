"""Whether a call may reach an agent: authenticate, gather facts, decide, claim."""

import asyncio
import math
import time
from contextlib import suppress

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.pipeline import authn, interceptors
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.owners import Owners
from a2a_proxy.pipeline.signing import Signer
from a2a_proxy.policy import callers, skills
from a2a_proxy.policy.facts import ANONYMOUS, Facts
from a2a_proxy.store import keys
from a2a_proxy.store.base import Absent, Denied, Once, Own, Rate, Refund, Spend, Step
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.text import header_text
from a2a_proxy.wire.traffic import Trust

SPEND_MEMORY = 30 * 86_400  # how long after a grant's expiry its total can still be looked up


class Admission:
    __slots__ = ("_agent", "_exchange", "_identified", "_spent", "facts", "owners", "signer")

    def __init__(self, exchange: Exchange, agent: Agent, identified: authn.Identified) -> None:
        call, caller = exchange.call, identified.caller
        self._exchange = exchange
        self._agent = agent
        self._identified = identified
        self._spent: Spend | None = None
        self.owners = Owners(exchange.runtime, agent, caller, agent.did)
        self.facts = Facts(
            caller,
            is_message=call.message is not None,
            skill=call.message.skill if call.message else "",
            has_delegation=call.message is not None and delegation.KEY in call.message.metadata,
            webhooks=call.webhooks,
            unsigned_task_access=caller.method == ANONYMOUS and call.operation.takes == "task",
        )
        self.signer = Signer(exchange, agent)
        self.signer.call_id, self.signer.evidence = identified.evidence.get("call", ""), identified.evidence
        exchange.note(caller=caller.name, method=caller.method, callee=agent.did)
        if identified.verified:  # a stranger's refusal costs the store nothing
            exchange.witness = self.signer

    @classmethod
    async def authenticate(cls, exchange: Exchange, agent: Agent) -> "Admission":
        return cls(exchange, agent, await authn.identify(exchange, agent))

    def require_credential(self) -> None:
        """The first rule, ahead of the lookups that a stranger could otherwise cause."""
        if self._agent.mode == "enforce" and (refusal := callers.accepted(self._agent, self.facts)):
            raise refusal

    async def admit(self) -> Trust:
        """Returns the headers that tell the agent who is calling."""
        exchange, agent, facts = self._exchange, self._agent, self.facts
        self.require_credential()
        if did := facts.caller.did:
            facts.grant = await self._grant(did) if facts.has_delegation else None
            facts.record = await exchange.runtime.registry.agent(did)
        new_context = await self.owners.look_up(exchange.call, facts)
        skill = skills.name(agent, facts)
        self.owners.skill = skill = skill if skill in agent.skills else ""
        exchange.note(
            skill=skill, user=facts.grant and facts.grant.user, grant=facts.grant and facts.grant.nonce
        )

        would_refuse = await self._claim(new_context, callers.decide(agent, facts))
        if would_refuse:
            exchange.notes["would_refuse"] = would_refuse.reason.value
            facts.grant = None if callers.user_allowed(agent, facts) else facts.grant
        if agent.interceptors:
            try:
                await interceptors.run(exchange, agent, facts, skill)
            except (Refusal, asyncio.CancelledError):  # the latter when the caller leaves
                await self.refund()
                raise
        exchange.witness, self.signer.lane = self.signer, "admitted"
        self.signer.learners.append(self.owners.learn)
        return _headers(facts, skill)

    async def refund(self) -> None:
        """For a call of which nothing was sent."""
        if spent := self._spent:
            self._spent = None
            with suppress(Refusal):  # the charge then stands, and the receipt says so
                await self._exchange.runtime.store.apply([Refund(spent.key, spent.units)])
                del self._exchange.notes["charged"]

    async def _grant(self, caller: str) -> Grant:
        message = self._exchange.call.message
        assert message
        terms, signature = delegation.read(message.metadata[delegation.KEY], caller, time.time())
        return delegation.known(terms, signature) or await asyncio.to_thread(
            delegation.recover, terms, signature
        )

    async def _claim(self, new_context: Own | None, would_refuse: Refusal | None) -> Refusal | None:
        """One transaction. In audit mode the limits are a second, whose refusal is only returned."""
        store, grant = self._exchange.runtime.store, self.facts.grant
        always: list[Step] = [*self._identified.nonces]
        if grant:
            always += (
                Absent(keys.revocation(grant.user, None)),
                Absent(keys.revocation(grant.user, grant.nonce)),
            )
        if new_context:
            always.append(new_context)
        limits = [] if would_refuse else self._limits()
        enforced = always + limits if self._agent.mode == "enforce" else always
        if denied := await store.apply(enforced or [keys.PROBE]):
            raise self._refusal(denied)
        if enforced is always and limits and (denied := await store.apply(limits)):
            return self._refusal(denied)
        if limits and isinstance(limits[-1], Spend):
            self._spent = limits[-1]
            self._exchange.notes["charged"] = str(skills.price(self._agent, self.facts))
        return would_refuse

    def _limits(self) -> list[Step]:
        agent, facts, grant = self._agent, self.facts, self.facts.grant
        steps: list[Step] = []
        if rate := agent.callers.rate:
            steps.append(Rate(keys.rate(agent.did, facts.caller.name), rate.calls, rate.period))
        if grant and grant.limit and (price := skills.price(agent, facts)):
            life = grant.expires - int(time.time()) + SPEND_MEMORY
            steps.append(
                Spend(
                    keys.spend(grant.user, grant.nonce, price.currency), price.units, grant.limit.units, life
                )
            )
        return steps

    def _refusal(self, denied: Denied) -> Refusal:
        match denied.step:
            case Once():
                return Refusal(Reason.REPLAYED, "this signed request was already used; sign each one afresh")
            case Absent():
                return Refusal(
                    Reason.DELEGATION_REVOKED, "the delegation was revoked; ask the user for a new one"
                )
            case Rate():
                seconds = max(1, math.ceil(denied.retry_after))
                advice = f"this caller is past callers.rate; retry in {seconds} s"
                return Refusal(Reason.RATE_LIMITED, advice, retry_after=seconds)
            case Spend() if consent := skills.consent(self._agent, self.facts):
                return skills.ask(Reason.SPEND_LIMIT_EXCEEDED, consent, self.facts)
            case _:
                return callers.not_yours(self._agent, self.facts)


def _headers(facts: Facts, skill: str) -> Trust:
    trust = {"Trust-Method": facts.caller.method}
    if facts.caller.name:
        trust["Trust-Caller"] = facts.caller.name
    if facts.record and facts.record.trust_score is not None:
        trust["Trust-Score"] = f"{facts.record.trust_score:.15g}"
    if skill:
        trust["Trust-Skill"] = header_text(skill)
    if facts.grant:
        trust["Trust-User"], trust["Trust-User-Scope"] = facts.grant.user, header_text(facts.grant.scope)
    return trust
