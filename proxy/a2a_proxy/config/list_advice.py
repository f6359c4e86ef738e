"""Warns of patterns in `allow` and `deny` that can never match, or that match more than they seem to."""

from collections.abc import Iterable, Iterator

from a2a_proxy.config.caller_conflicts import has_certificates
from a2a_proxy.config.errors import Fault
from a2a_proxy.config.listeners import Inbound
from a2a_proxy.config.models import Callers
from a2a_proxy.config.values import Globs
from a2a_proxy.crypto import did
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.text import header_text


def of_callers(callers: Callers, inbound: Inbound | None) -> Iterator[Fault]:
    """Warns of patterns in `callers.allow` and `callers.deny`.

    A signature or a certificate is looked for in `deny` even where it is not accepted.
    """
    proved = [*callers.accept, "proof", *(["mtls"] if has_certificates(inbound) else [])]
    accepted = _prefixes(callers, callers.accept)
    yield from of_lists("callers", callers.allow, callers.deny, accepted, _prefixes(callers, proved))
    for place, pattern in enumerate(callers.allow.patterns):
        if pattern.startswith(("*", "?")) and pattern.strip("*") and len(accepted) > 1:
            why = (
                f"matches names of every kind, which others can choose; start it with {' or '.join(accepted)}"
            )
            yield Fault(("callers", "allow", place), why)
    if callers.api_key:
        yield from _unknown_keys(callers, list(map(caller_names.of_key, callers.api_key.keys)))


def of_lists(
    section: str, allow: Globs, deny: Globs, prefixes: list[str], denied_prefixes: list[str] | None = None
) -> Iterator[Fault]:
    """Warns of patterns in a pair of lists. `prefixes` says how the names to be matched can start."""
    if not allow.patterns:
        yield Fault((section, "allow"), "is empty, so nobody is allowed")
    if "*" in deny.patterns:
        yield Fault((section, "deny"), "wins over `allow`, so `*` refuses everybody")
    for name, globs, starts in (("allow", allow, prefixes), ("deny", deny, denied_prefixes or prefixes)):
        for place, pattern in enumerate(globs.patterns):
            if cause := never_matches(pattern, starts, must_sign=section == "callers"):
                yield Fault((section, name, place), f"can never match: {cause}")
            elif name == "allow" and pattern in deny and "*" not in deny.patterns and "*" not in pattern:
                yield Fault((section, name, place), "is also in `deny`, which wins")


def _prefixes(callers: Callers, methods: Iterable[str]) -> list[str]:
    starts = caller_names.PREFIXES | {"jwt": [caller_names.of_token(jwt.issuer, "") for jwt in callers.jwt]}
    return sorted({start for method in methods for start in starts.get(method, ())})


def _unknown_keys(callers: Callers, names: list[str]) -> Iterator[Fault]:
    for key, globs in (("allow", callers.allow), ("deny", callers.deny)):
        for place, pattern in enumerate(globs.patterns):
            if pattern.startswith("key:") and not any(name in Globs([pattern]) for name in names):
                yield Fault(("callers", key, place), "can never match: `api_key.keys` has no such name")


def never_matches(pattern: str, prefixes: list[str], must_sign: bool) -> str | None:
    start = pattern.replace("?", "*").partition("*")[0]
    exact = start == pattern
    if prefixes and not any(start.startswith(p) or (not exact and p.startswith(start)) for p in prefixes):
        return f"here a name starts with {' or '.join(prefixes)}"
    if not pattern.isascii():
        return f"names are percent-encoded, so write {header_text(pattern)}"
    if exact and pattern.startswith("jwt:") and (read := caller_names.read(pattern)) and read[0] != pattern:
        return f"names have one spelling, so write {read[0]}"
    if exact and pattern.startswith(caller_names.SPIFFE) and not caller_names.is_spiffe_id(pattern):
        return "it is not a SPIFFE id, which has a lower-case trust domain and no final slash"
    if exact and pattern.startswith("did:"):
        try:
            if pattern.startswith("did:web:"):
                did.web_url(pattern)
            elif pattern.startswith("did:key:"):
                did.key_of(pattern) if must_sign else did.spelled_keys(pattern)
            elif not did.is_did(pattern):
                return "it is not a DID"
        except ValueError as error:
            return f"it is {error}"
    return None
