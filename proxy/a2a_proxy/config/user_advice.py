"""Warns of valid settings that admit more or fewer users than they seem to."""

import re
from collections.abc import Iterator

from a2a_proxy.config import list_advice
from a2a_proxy.config.errors import Fault
from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.wire import caller_names

# A pattern matches only one owner's DIDs if it is exact, or names a host or a whole domain.
_OWNED = re.compile(r"[^*?]*|did:web:(?:[^:*?]+|[^:]*(?:\.[^:*?.]+){2})(?:(?::|%3[Aa]).*)?")


def of_users(agent: Agent) -> Iterator[Fault]:
    users, entries = agent.users, agent.callers.jwt
    issuers = {caller_names.of_token(jwt.issuer, "") for jwt in entries if jwt.users}
    starts = ["jwt:"] if users.vouched_by else sorted(issuers)
    yield from list_advice.of_lists("users", users.allow, users.deny, ["0x", *starts])
    if users.required and not starts:
        why = "refuses every call but a message with a delegation; set `vouched_by` or `callers.jwt.users`"
        yield Fault(("users", "required"), why)
    if entries and agent.targets and agent.targets.pass_user and not starts:
        why = "has no user to pass until `users.vouched_by` or `callers.jwt.users` gives one"
        yield Fault(("targets", "pass_user"), why)
    if users.in_metadata and agent.protocol == "http":
        yield Fault(("users", "in_metadata"), "does nothing with `protocol: http`, which reads no messages")
    for place, voucher in enumerate(users.vouched_by):
        keys = ("users", "vouched_by", place)
        if not all(map(_OWNED.fullmatch, voucher.did.patterns)):
            yield Fault(keys, "matches DIDs that anybody can make, who could then name any of these users")
        causes = (
            *(list_advice.never_matches(each, ["did:"], must_sign=True) for each in voucher.did.patterns),
            *(list_advice.never_matches(each, ["jwt:"], must_sign=False) for each in voucher.users.patterns),
        )
        yield from (Fault(keys, f"can never match: {cause}") for cause in causes if cause)
    for place, jwt in enumerate(entries):
        if any(each.users != jwt.users and _admits_all_of(each, jwt) for each in entries[:place]):
            why = "never decides, since an earlier entry admits all of these tokens; put this one first"
            yield Fault(("callers", "jwt", place, "users"), why)


def _admits_all_of(earlier: Jwt, later: Jwt) -> bool:
    return (
        (earlier.issuer, earlier.subject_claim) == (later.issuer, later.subject_claim)
        and (not earlier.audience or bool(later.audience and {*later.audience} <= {*earlier.audience}))
        and earlier.claims.items() <= later.claims.items()
        and {*earlier.scopes} <= {*later.scopes}
        and {*earlier.algorithms} >= {*later.algorithms}
    )
