"""Determines a call's user, and holds the rules on that user."""

from dataclasses import replace

from msgspec import structs

from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.policy import skills
from a2a_proxy.policy.consent import counts, grants_on_page
from a2a_proxy.policy.facts import Caller, Facts, User
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

_HOW = {
    "jwt": "send a user's token, of an entry of callers.jwt that has `users: true`",
    "proof": "send a chain, for which each hop needs targets.pass_user, users.vouched_by and Trust-Context",
}


def believed(agent: Agent, caller: Caller, by_token: User | None, by_chain: User | None) -> User | None:
    """Returns the user that the agent may be told, given those that a verified token and chain name."""
    if by_chain and caller.did and is_vouched_for(agent, by_chain):
        if not by_token:
            return by_chain
        return replace(by_chain, token=by_token.token, expires=min(by_chain.expires, by_token.expires))
    if by_token and caller.did and caller.did not in by_token.actors[-1:]:
        return replace(by_token, signers=(caller.did,))
    return by_token


def believed_now(agent: Agent, facts: Facts) -> Facts:
    """Returns an admitted call's facts without its user, if the agent no longer believes what named them."""
    if not (user := facts.user):
        return facts
    by_token = user.token and "jwt" in agent.callers.accept and issuer_of(agent, user.name)
    by_chain = facts.by_chain and facts.caller.did and is_vouched_for(agent, facts.by_chain)
    return facts if by_token or by_chain else structs.replace(facts, user=None)


def issuer_of(agent: Agent, name: str) -> Jwt | None:
    """Returns the first entry of `callers.jwt` that could give a user of this name."""
    of_users = (jwt for jwt in agent.callers.jwt if jwt.users)
    return next((jwt for jwt in of_users if name.startswith(caller_names.of_token(jwt.issuer, ""))), None)


def is_vouched_for(agent: Agent, by_chain: User) -> bool:
    first = by_chain.signers[0]
    return any(first in each.did and by_chain.name in each.users for each in agent.users.vouched_by)


def not_believed(by_chain: User) -> str:
    return f"users.vouched_by does not take the word of {by_chain.signers[0]} for the chain's user"


def proved_names(user: User | None, by_chain: User | None) -> tuple[str, ...]:
    """Returns the names that `callers.deny` applies to, besides those of the call's credentials."""
    return (*(by_chain.signers if by_chain else ()), *((user.name,) if user else ()))


def disagreement(by_token: User | None, by_chain: User | None, wallet: str = "") -> Refusal | None:
    """Refuses a call whose token, chain and delegation name different users. An untrusted chain counts."""
    said = {"token": by_token and by_token.name, "chain": by_chain and by_chain.name, "delegation": wallet}
    if len(set(filter(None, said.values()))) < 2:
        return None
    kinds = " and its ".join(kind for kind, name in said.items() if name)
    return Refusal(Reason.USER_INVALID, f"the call's {kinds} name different users; send only one of them")


def required(agent: Agent, facts: Facts) -> Refusal | None:
    if not agent.users.required or facts.user or facts.grant:
        return None
    if skills.consent(agent, facts) and grants_on_page(agent, facts):
        return None  # The skill's own rule refuses it, with a link at which a wallet becomes its user.
    if facts.by_chain:
        cause = not_believed(facts.by_chain)
        return Refusal(Reason.USER_REQUIRED, f"users.required is on, and {cause}; ask the agent's operator")
    remedy = ", or ".join(_HOW[method] for method in methods(agent)) or "attach a user's delegation"
    return Refusal(Reason.USER_REQUIRED, f"users.required is on, and the call has no user; {remedy}")


def allowed(agent: Agent, facts: Facts) -> Refusal | None:
    user, lists = facts.user_name, agent.users
    if not user or counts(agent, user):
        return None
    if not facts.user:
        advice = f"delegations by {user} do not count here, by the `users` lists; ask the agent's operator"
        return Refusal(Reason.DELEGATION_INVALID, advice)
    cause = "is in users.deny" if user in lists.deny else "is not in users.allow"
    return Refusal(Reason.USER_DENIED, f"the user {quoted(user)} {cause}; ask the agent's operator")


def methods(agent: Agent) -> list[str]:
    """Returns the methods of `callers.accept` that can bring a user to every kind of call."""
    brings = {"jwt": any(jwt.users for jwt in agent.callers.jwt), "proof": agent.users.vouched_by}
    return [method for method in brings if brings[method]]
