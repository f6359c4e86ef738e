"""The filter by which a reader selects receipts."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any

from a2a_proxy.receipts.lines import MAX_NUMBER
from a2a_proxy.receipts.model import ACCEPTED, ANSWERED, CALLER_LEFT, CHANGED, FAILED_STATES, UNDELIVERED
from a2a_proxy.store import keys
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.outcome import TERMINAL, WAITING
from a2a_proxy.wire.refusal import Reason, quoted
from a2a_proxy.wire.text import is_unicode

REFUSED = "REFUSED"  # stands for every reason
LATE, AGENT_ERROR, WOULD_REFUSE = "LATE", "AGENT_ERROR", "WOULD_REFUSE"
ANONYMOUS = "anonymous"

_REASONS = tuple(str(reason) for reason in Reason)
_STATES = {s.upper().replace("-", "_"): s for s in (*TERMINAL, *WAITING, "submitted", "working", "unknown")}
_OUTCOMES = (
    *(ANSWERED, CALLER_LEFT, ACCEPTED, UNDELIVERED, CHANGED, REFUSED, *_REASONS),
    *(*_STATES, LATE, AGENT_ERROR, WOULD_REFUSE),
)
_PARTIES = ("caller", "callee", "peer")
_UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_AGO = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *(ms|s|m|h|d)")


@dataclass(frozen=True, slots=True)
class Filter:
    """An empty field matches everything. Times are Unix milliseconds, both ends included."""

    caller: str = ""
    agent: str = ""
    user: str = ""  # A wallet's address is in lower case.
    task: str = ""
    context: str = ""
    outcome: str = ""
    since: int = 0
    until: int = MAX_NUMBER
    txn: str = ""
    request: str = ""
    party: str = ""  # This is a part of the name of a caller, a callee or a peer, in lower case.
    aliases: frozenset[str] = frozenset()  # These parties have such a name in the registry or the config.

    @classmethod
    def parse(cls, params: Mapping[str, str]) -> "Filter":
        """Raises ValueError with the cause. An empty value, as a form sends it, is left out."""
        names = [field.name for field in fields(cls) if field.name != "aliases"]
        for name, value in params.items():
            if name not in names:
                raise ValueError(f"unknown filter {quoted(name)}; the filters are {', '.join(names)}")
            if not is_unicode(value):
                raise ValueError(f"`{name}` is not valid Unicode")
        typed = {name: params.get(name, "").strip() for name in names}
        parsed = cls(
            typed["caller"],
            typed["agent"],
            _user((caller_names.read(typed["user"]) or (typed["user"],))[0]),
            params.get("task", ""),  # ids are opaque, so their spaces count
            params.get("context", ""),
            typed["outcome"] and _outcome(typed["outcome"]),
            _time("since", typed["since"]) if typed["since"] else 0,
            _time("until", typed["until"]) if typed["until"] else MAX_NUMBER,
            typed["txn"],
            typed["request"],
            typed["party"].casefold(),
        )
        if parsed.since > parsed.until:
            raise ValueError("`since` is later than `until`")
        return parsed

    def with_names(self, named: Iterable[tuple[str, str]]) -> "Filter":
        """Lets `party` also find these DIDs, by the name beside each."""
        found = (did for did, name in named if self.party in name.casefold())
        return replace(self, aliases=self.aliases.union(found)) if self.party else self

    @property
    def trimmed(self) -> "Filter":
        """Returns the filter without spaces around its ids, which are often copied with one."""
        return replace(
            self, task=self.task.strip() or self.task, context=self.context.strip() or self.context
        )

    @property
    def label(self) -> str | None:
        """Returns the label in the store's index that narrows the search, if there is one."""
        if self.task:
            return keys.label("task", self.task)
        return keys.label("context", self.context) if self.context else None

    def matches(self, receipt: Mapping[str, Any]) -> bool:
        return (
            (not self.task or receipt.get("task") == self.task)
            and (not self.context or receipt.get("context") == self.context)
            and (not self.caller or receipt.get("caller") == self.caller)
            and (not self.agent or str(receipt.get("agent") or "").casefold() == self.agent.casefold())
            and (not self.user or _user(str(receipt.get("user", ""))) == self.user)
            and (not self.txn or receipt.get("txn") == self.txn)
            and (not self.request or receipt.get("request_id") == self.request)
            and (not self.party or self._has_party(receipt))
            and (not self.outcome or _has_outcome(receipt, self.outcome))
            and self.since <= receipt["at"] <= self.until
        )

    def _has_party(self, receipt: Mapping[str, Any]) -> bool:
        names = [name for role in _PARTIES if isinstance(name := receipt.get(role), str)]
        if any(name in self.aliases or self.party in name.casefold() for name in names):
            return True
        if receipt.get("outcome") == CHANGED:  # Its agent only signs it.
            return False
        is_anonymous = self.party == ANONYMOUS and not receipt.get("caller")
        return is_anonymous or self.party in str(receipt.get("agent") or "").casefold()


def _has_outcome(receipt: Mapping[str, Any], wanted: str) -> bool:
    outcome = receipt.get("outcome")
    if wanted.startswith(WOULD_REFUSE):
        waived = receipt.get("would_refuse")
        return bool(waived) and wanted in (WOULD_REFUSE, f"{WOULD_REFUSE}_{waived}")
    if wanted == AGENT_ERROR:
        return "error" in receipt or (outcome == ANSWERED and receipt.get("state") in FAILED_STATES)
    if wanted.startswith(AGENT_ERROR):
        return "error" in receipt and wanted == _word(f"{AGENT_ERROR} {receipt['error']}")
    if wanted in _STATES:
        return receipt.get("state") == _STATES[wanted]
    if wanted == LATE:
        return bool(receipt.get("late"))
    return outcome in _REASONS if wanted == REFUSED else outcome == wanted


def _user(name: str) -> str:
    """Normalizes a user's name. Letter case tells two subjects of an issuer apart, and never two wallets."""
    return name if name.startswith("jwt:") else name.lower()


def _outcome(text: str) -> str:
    word = _word(text).replace("CANCELLED", "CANCELED")
    if word in _OUTCOMES or word.removeprefix(f"{WOULD_REFUSE}_") in _REASONS or word.startswith(AGENT_ERROR):
        return word
    hint = "".join(f"; did you mean {near}?" for near in get_close_matches(word, _OUTCOMES, 1))
    words = ", ".join((ANSWERED, CALLER_LEFT, CHANGED, REFUSED, AGENT_ERROR, WOULD_REFUSE, LATE))
    raise ValueError(
        f"`outcome` must be {words}, a task's state or a refusal's reason, not {quoted(text)}{hint}"
    )


def _word(text: str) -> str:
    return re.sub(r"[\s:_-]+", "_", text).upper()


def _time(name: str, text: str) -> int:
    if ago := _AGO.fullmatch(text.lower()):
        return max(0, int(time.time() * 1000 - float(ago[1]) * _UNITS[ago[2]]))
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(
            f"`{name}` must be a time such as 2026-01-31T09:00Z or an age such as 1h, not {quoted(text)}"
        ) from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
