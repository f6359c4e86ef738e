"""Who is calling. Every credential that is present must verify, whichever of them the agent accepts."""

from typing import NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.authn import api_key, envelope, jwt, proof
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.policy.facts import Caller
from a2a_proxy.store.base import Once
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import REFUSAL, Reply


class Identified(NamedTuple):
    caller: Caller  # by the strongest credential that the agent accepts, or else anonymous
    nonces: list[Once]
    evidence: dict[str, str]
    verified: bool  # whether there was any credential


async def identify(exchange: Exchange, agent: Agent) -> Identified:
    accept = agent.callers.accept
    by_proof = await proof.authenticate(exchange, agent)
    by_envelope = await envelope.authenticate(exchange, agent, by_proof)
    by_token = await jwt.authenticate(exchange, agent) if "jwt" in accept else None
    by_key = api_key.authenticate(exchange.call.request, agent) if "api_key" in accept else None
    found = [credential for credential in (by_proof, by_envelope, by_token, by_key) if credential]
    caller = next((each.caller for each in found if each.caller.method in accept), Caller())
    evidence = found[0].evidence if found and caller.did in (None, found[0].caller.name) else {}
    return Identified(caller, [each.once for each in found if each.once], evidence, bool(found))


def challenge(agent: Agent, reply: Reply) -> None:
    """Adds `WWW-Authenticate` to the proxy's own 401s."""
    if reply.status != 401 or REFUSAL not in reply.trust:
        return
    callers, realm = agent.callers, f'realm="{agent.did}"'
    if "jwt" in callers.accept:
        invalid = ', error="invalid_token"' if reply.trust[REFUSAL] == Reason.CREDENTIAL_INVALID else ""
        reply.headers.add("WWW-Authenticate", f"Bearer {realm}{invalid}")
    if "api_key" in callers.accept and (key := callers.api_key):
        reply.headers.add("WWW-Authenticate", f'ApiKey {realm}, in="{key.location}", name="{key.name}"')
    if "WWW-Authenticate" not in reply.headers:
        reply.headers["WWW-Authenticate"] = f"Trust-Proof {realm}"
