"""The authenticate phase. Every credential that a call has must verify, whichever the agent accepts."""

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.proof import new_txn
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.api_key import ApiKeyAuthenticator
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential
from a2a_proxy.pipeline.inbound.authn.envelope import EnvelopeAuthenticator
from a2a_proxy.pipeline.inbound.authn.jwt import JwtAuthenticator
from a2a_proxy.pipeline.inbound.authn.mtls import MtlsAuthenticator
from a2a_proxy.pipeline.inbound.authn.proof import ProofAuthenticator
from a2a_proxy.policy import users
from a2a_proxy.policy.facts import ANONYMOUS, Caller, User
from a2a_proxy.store.base import Once
from a2a_proxy.store.clock import Clock
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.traffic import CHAIN, Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.inbound.authn import chain as user_chain
else:
    user_chain = LazyModule("a2a_proxy.pipeline.inbound.authn.chain")

# The first that the agent accepts names the caller, so the strongest comes first. A certificate comes last,
# since a mesh adds one to every call: it names a workload, which may call for many holders of the others.
AUTHENTICATORS: tuple[Authenticator, ...] = (
    ProofAuthenticator(),
    EnvelopeAuthenticator(),
    JwtAuthenticator(),
    ApiKeyAuthenticator(),
    MtlsAuthenticator(),
)

_ANONYMOUS = Caller()
_NO_CLAIMS: Mapping[str, Any] = {}


class CallerIdentity(Struct, frozen=True):
    caller: Caller  # It is anonymous if the agent accepts none of the call's credentials.
    names: tuple[str, ...]  # These are of every credential, accepted or not.
    nonces: list[Once]
    token_claims: Mapping[str, Any]  # They are empty unless a bearer token was verified.
    signed_at: float  # This is of the oldest signature that has a nonce.
    user: User | None = None  # This one is believed.
    by_token: User | None = None
    by_chain: User | None = None  # A valid chain names this one, whether or not it is believed.

    @property
    def has_bearer_token(self) -> bool:
        return bool(self.token_claims)

    def check_not_forgotten(self, clock: Clock) -> None:
        """Raises Refusal if a step of a clock may have cost the store the record of one of the nonces."""
        if self.nonces:
            clock.check_remembered(self.signed_at)


async def authenticate(ctx: Context, agent: Agent, call: Call) -> CallerIdentity:
    """Raises Refusal for a credential that is not valid. One that is signed or accepted puts it on record."""
    accept = agent.callers.accept
    found: list[VerifiedCredential] = []
    for each in AUTHENTICATORS:
        is_read = each.method in accept or not each.is_opt_in
        if is_read and (credential := await each.authenticate(ctx, agent, call, found)):
            found.append(credential)

    caller, token_claims, signed_at, by_token = _ANONYMOUS, _NO_CLAIMS, inf, None
    names: tuple[str, ...] = ()
    nonces: list[Once] = []
    for credential in found:
        if caller is _ANONYMOUS and credential.caller.method in accept:
            caller = credential.caller
        names += (credential.caller.name, *credential.other_names)
        if nonce := credential.nonce:
            nonces.append(nonce.once)
            signed_at = min(signed_at, nonce.signed_at)
        token_claims, by_token = token_claims or credential.token_claims, by_token or credential.user
    evidence, proof_claims = (found[0].evidence, found[0].proof_claims) if found else (None, _NO_CLAIMS)
    ctx.record.authenticated(caller, evidence or (None if caller is _ANONYMOUS else {}))
    identity = CallerIdentity(caller, names, nonces, token_claims, signed_at)
    identity.check_not_forgotten(ctx.runtime.clock)

    # The caller is on record by now, so a refusal of its chain is signed and has a receipt.
    ctx.record.txn = proof_claims.get("txn", "")
    has_chain = CHAIN in call.request.trust or "chain" in proof_claims
    by_chain = await user_chain.verified_user(ctx, proof_claims) if has_chain else None
    return _with_user(ctx, agent, identity, by_token, by_chain) if by_token or by_chain else identity


def _with_user(
    ctx: Context, agent: Agent, identity: CallerIdentity, by_token: User | None, by_chain: User | None
) -> CallerIdentity:
    """Raises Refusal if the token and the chain name different users."""
    record = ctx.record
    if refusal := users.disagreement(by_token, by_chain):
        raise refusal
    if user := users.believed(agent, identity.caller, by_token, by_chain):
        record.user, record.via, record.txn = user.name, user.via, record.txn or new_txn()
    elif by_chain:
        record.hint = users.not_believed(by_chain)
    if by_chain and (user is None or user.links):  # It is no evidence of a user that only the token gave.
        record.evidence["user_chain"] = ctx.call.request.trust[CHAIN]
    names = identity.names + users.proved_names(user, by_chain)
    return replace(identity, names=names, user=user, by_token=by_token, by_chain=by_chain)


def challenge(ctx: Context, reply: Reply) -> None:
    """Adds `WWW-Authenticate` to the proxy's own 401s, and to its 403 for a token that lacks a scope."""
    if (reply.status == 401 or ctx.needed_scopes) and (agent := ctx.record.agent):
        methods = (JwtAuthenticator.method,) if ctx.needed_scopes else agent.callers.accept
        asked = (each.challenge(ctx, agent) for each in AUTHENTICATORS if each.method in methods)
        for text in list(filter(None, asked)) or [f'Trust-Proof realm="{agent.did}"']:
            reply.headers.add("WWW-Authenticate", text)


def reads_header(agent: Agent, name: str) -> bool:
    """Tells whether a request header is meant for the proxy, at this agent."""
    name, key = name.lower(), agent.callers.api_key
    is_key = key is not None and (key.location, key.name.lower()) == ("header", name)
    return is_key or name.startswith("trust-") or (name == "authorization" and bool(agent.callers.jwt))


def security_schemes(agent: Agent) -> dict[str, list[SecurityScheme]]:
    """Returns each method by which a call can be admitted, with its schemes if it has any."""
    enough = users.methods(agent) if agent.users.required else agent.callers.accept
    schemes = {each.method: each.security_schemes(agent) for each in AUTHENTICATORS}
    return {method: schemes.get(method, []) for method in (*schemes, ANONYMOUS) if method in enough}
