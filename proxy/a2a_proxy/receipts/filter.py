"""Which receipts a reader wants."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any

from a2a_proxy.receipts.lines import MAX_NUMBER
from a2a_proxy.receipts.model import ACCEPTED, ANSWERED, CALLER_LEFT, CHANGED, UNDELIVERED
from a2a_proxy.store import keys
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason, quoted
from a2a_proxy.wire.text import is_unicode

REFUSED = "REFUSED"  # stands for every reason

_REASONS = tuple(str(reason) for reason in Reason)
_OUTCOMES = (ANSWERED, CALLER_LEFT, ACCEPTED, UNDELIVERED, CHANGED, REFUSED, *_REASONS)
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

    @classmethod
    def parse(cls, params: Mapping[str, str]) -> "Filter":
        """Raises ValueError with the cause. An empty value, as a form sends it, is left out."""
        names = [field.name for field in fields(cls)]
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
        )
        if parsed.since > parsed.until:
            raise ValueError("`since` is later than `until`")
        return parsed

    @property
    def label(self) -> str | None:
        """The store's index that narrows the search, if one does."""
        if self.task:
            return keys.label("task", self.task)
        return keys.label("context", self.context) if self.context else None

    def matches(self, receipt: Mapping[str, Any]) -> bool:
        outcomes = _REASONS if self.outcome == REFUSED else (self.outcome,)
        return (
            (not self.task or receipt.get("task") == self.task)
            and (not self.context or receipt.get("context") == self.context)
            and (not self.caller or receipt.get("caller") == self.caller)
            and (not self.agent or receipt.get("agent") == self.agent)
            and (not self.user or _user(str(receipt.get("user"))) == self.user)
            and (not self.txn or receipt.get("txn") == self.txn)
            and (not self.outcome or receipt.get("outcome") in outcomes)
            and self.since <= receipt["at"] <= self.until
        )


def _user(name: str) -> str:
    """Letter case tells two subjects of an issuer apart, and never two wallets."""
    return name if name.startswith("jwt:") else name.lower()


def _outcome(text: str) -> str:
    if text.upper() in _OUTCOMES:
        return text.upper()
    hint = "".join(f"; did you mean {near}?" for near in get_close_matches(text.upper(), _OUTCOMES, 1))
    choices = f"{ANSWERED}, {CALLER_LEFT}, {CHANGED}, {REFUSED} or a refusal's reason"
    raise ValueError(f"`outcome` must be {choices}, not {quoted(text)}{hint}")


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
