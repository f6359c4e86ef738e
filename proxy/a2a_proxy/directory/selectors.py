"""The selectors, which order the candidates for a capability."""

import random
from collections.abc import Iterator, Sequence

from a2a_proxy.config.values import Plugin
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record


def ranked(records: Sequence[Record], selector: str | Plugin) -> tuple[Record, ...]:
    """Sorts the records, as far as the selector's order is the same for every call."""
    if selector != "highest_trust":
        return tuple(records)
    return tuple(sorted(records, key=_standing, reverse=True))


def in_turn(candidates: tuple[Record, ...], selector: str | Plugin) -> Iterator[Record]:
    """Yields the selector's choice, then its choice among the rest. Most calls take only the first."""
    if isinstance(selector, Plugin):
        return _asking(selector, candidates)
    return _shuffled(candidates) if selector == "random" else iter(candidates)


def _standing(record: Record) -> tuple[float, str]:
    return -1 if record.trust_score is None else record.trust_score, record.checked_at


def _shuffled(candidates: tuple[Record, ...]) -> Iterator[Record]:
    if candidates:
        yield (first := random.choice(candidates))
        yield from (record for record in random.sample(candidates, len(candidates)) if record is not first)


def _asking(selector: Plugin, left: tuple[Record, ...]) -> Iterator[Record]:
    while left:
        try:
            choice = selector.function(left)
        except Exception as error:
            raise _broken(selector, f"raised {type(error).__name__}") from error
        if choice is None:
            return
        if choice not in left:
            raise _broken(selector, "returned something that is not one of the candidates")
        yield choice
        left = tuple(record for record in left if record is not choice)


def _broken(selector: Plugin, fault: str) -> Refusal:
    return Refusal(Reason.TARGET_DENIED, f"the selector {selector.name} {fault}; correct it")
