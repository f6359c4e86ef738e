"""The checks of `rules`, `authzen` and the consent page that go beyond validating each key."""

from collections.abc import Iterator

from yarl import URL

from a2a_proxy.config import list_advice
from a2a_proxy.config.errors import Fault, Keys
from a2a_proxy.config.models import Agent
from a2a_proxy.config.rules import CallerRule, ContentRule
from a2a_proxy.config.users import CONSENT_PATH
from a2a_proxy.wire import caller_names


def conflicts(agent: Agent, consent_url: str) -> Iterator[Fault]:
    for place, rule in enumerate(agent.rules):
        if rule.then == "approve" and not agent.users.has_page:
            why = "is `approve`, which needs the consent page; set `users.login` or `users.wallets`"
            yield Fault(("rules", place, "then"), why)
    if not (consent_url and agent.served):
        return
    own_host = (URL(consent_url).raw_host or "").removesuffix(".")
    if agent.protocol == "http" and agent.host in (None, own_host):
        why = "is `http`, and its pages could act as the users of the consent page"
        yield Fault(("protocol",), f"{why}; give this service a `host` other than {own_host}")
    if agent.protocol != "http" and f"{agent.path}/".startswith(CONSENT_PATH):
        yield Fault(("path",), f"is under {CONSENT_PATH}, where the consent page is served")


def advice(agent: Agent) -> Iterator[Fault]:
    for name in ("rules", "authzen", "answer_interceptors"):
        if getattr(agent, name) and not agent.served:
            other = "" if name == "authzen" else f"; for what it sends, use `targets.{name}`"
            yield Fault((name,), f"does nothing, since this agent takes no calls{other}")
    if agent.authzen and agent.authzen.fail_open:
        yield Fault(("authzen", "fail_open"), "admits every call while the decision point is down or slow")
    for place, rule in enumerate(agent.rules):
        yield from _empty_variables(("rules", place, "when"), agent, rule)
        if rule.then == "approve":
            yield from _approvers(("rules", place), agent, rule)
            stricter = (r for r in agent.rules[place + 1 :] if r.then == "deny" or r.approvers.patterns)
            if not rule.approvers.patterns and (later := next((r for r in stricter if r.when.reads), None)):
                why = f"lets a user approve a call that also matches `{later.name}`; put that rule first"
                yield Fault(("rules", place, "then"), why)
    for keys, listed in (
        (("rules",), agent.rules),
        (("targets", "rules"), agent.targets.rules if agent.targets else ()),
    ):
        for place, earlier in enumerate(listed[:-1]):
            if earlier.when.source.strip() == "true":
                yield Fault(
                    (*keys, place + 1), f"is never reached, since `{earlier.name}` matches every call"
                )
    yield from _login(agent)


def _empty_variables(keys: Keys, agent: Agent, rule: ContentRule) -> Iterator[Fault]:
    """Warns of variables that are always empty at this agent.

    A gateway has peers, and they may be of either protocol.
    """
    if agent.gateway:
        return
    absent = {"peer", "message" if agent.protocol == "http" else "request"}
    for name in sorted(absent & {name.partition(".")[0] for name in rule.when.reads}):
        where = "outside a gateway and `targets`" if name == "peer" else f"with `protocol: {agent.protocol}`"
        yield Fault(keys, f"reads `{name}`, which is always empty {where}")


def _approvers(keys: Keys, agent: Agent, rule: CallerRule) -> Iterator[Fault]:
    users = agent.users
    starts = [
        *([caller_names.of_token(users.login.issuer, "")] if users.login else []),
        *["0x"] * users.wallets,
    ]
    for place, pattern in enumerate(rule.approvers.patterns):
        if cause := list_advice.never_matches(pattern, starts, must_sign=False):
            yield Fault((*keys, "approvers", place), f"can never match: {cause}")
        elif users.wallets and pattern in ("*", "0x*"):
            yield Fault((*keys, "approvers", place), "lets any wallet approve, and a caller can make one")
    has_users = users.wallets or users.vouched_by or any(jwt.users for jwt in agent.callers.jwt)
    if not (rule.approvers.patterns or has_users):
        why = "asks the call's user, and no call has one; set `approvers`, or `users: true` in `callers.jwt`"
        yield Fault((*keys, "then"), why)


def _login(agent: Agent) -> Iterator[Fault]:
    if not (login := agent.users.login):
        return
    of_users = [jwt for jwt in agent.callers.jwt if jwt.users]
    same = [jwt for jwt in of_users if jwt.issuer == login.issuer]
    if same and all(jwt.subject_claim != login.subject_claim for jwt in same):
        why = "differs from that in `callers.jwt`, so nobody signs in under the name that their calls have"
        yield Fault(("users", "login", "subject_claim"), why)
    if not (same or agent.users.vouched_by or any(rule.approvers.patterns for rule in agent.rules)):
        why = (
            "is not, character for character, the issuer of an entry of `callers.jwt` that has `users: true`"
        )
        yield Fault(("users", "login", "issuer"), why)
