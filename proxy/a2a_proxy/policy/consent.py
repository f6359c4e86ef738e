"""Decides who may grant or approve on the consent page, and for which calls."""

from collections.abc import Collection

from a2a_proxy.config.models import Agent
from a2a_proxy.config.rules import CallerRule
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire import caller_names


def can_sign_in(agent: Agent, user: str) -> bool:
    if is_wallet(user):
        return agent.users.wallets
    login = agent.users.login
    return login is not None and user.startswith(caller_names.of_token(login.issuer, ""))


def is_wallet(user: str) -> bool:
    return user.startswith("0x")


def grants_on_page(agent: Agent, facts: Facts) -> bool:
    """Tells whether the page can give this call its grant. A call with no user may get any wallet's.

    A delegation that the caller attaches stands alone, since the caller would attach it again. A call whose
    chain names a user is not a wallet's, even if the chain is not believed.
    """
    if facts.has_delegation or facts.is_opaque:
        return False
    if facts.user:
        return can_sign_in(agent, facts.user.name)
    return agent.users.wallets and facts.caller.did is not None and not facts.by_chain


def counts(agent: Agent, user: str) -> bool:
    return user in agent.users.allow and user not in agent.users.deny


def approval_rule(agent: Agent, name: str) -> CallerRule | None:
    """Returns the `approve` rule of this name, or None if a reload has removed it."""
    return next((rule for rule in agent.rules if rule.name == name and rule.then == "approve"), None)


def parties(facts: Facts) -> list[str]:
    """Returns all who have a hand in a call. A token names its actors as its own issuer knows them."""
    users = [each for each in (facts.user, facts.by_chain) if each]
    actors = (
        f"{user.name.partition('#')[0]}#{actor.replace('%2C', ',')}"
        for user in users
        for actor in user.actors
    )
    return [
        *facts.identities,
        *(user.name for user in users),
        *(a for user in users for a in user.actors),
        *actors,
    ]


def may_approve(agent: Agent, rule: CallerRule, person: str, user: str, others: Collection[str]) -> bool:
    """Tells whether a person may approve a call. `user` is the call's user, and `others` its `parties`."""
    if not rule.approvers.patterns:
        return person == user and counts(agent, person)
    return person in rule.approvers and person not in (user, *others) and person not in agent.users.deny
