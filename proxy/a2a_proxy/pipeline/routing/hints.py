"""Suggests `translate` or `targets.translate` when an agent lacks a call's version or binding."""

from collections.abc import Sequence
from functools import partial

from a2a_proxy.pipeline.answer import OutcomeHook
from a2a_proxy.pipeline.record import CallRecord
from a2a_proxy.store.base import Step
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Reply, Trust

HINT = "Trust-Hint"


def advice(key: str, binding: Binding, version: str) -> str:
    return f"The agent's card lacks A2A {version} on {binding}; set {key}: true to have such calls translated"


def add_to(refusal: Refusal, text: str) -> None:
    refusal.advice += f". {text}"
    refusal.args = (f"{refusal.reason}: {refusal.advice}",)


def for_card(record: CallRecord, reply: Reply, key: str, version: str) -> None:
    """Adds the hint to a card's response, since a client that finds no interface in it makes no call."""
    text = f"The agent's card lacks A2A {version}; set {key}: true if clients of that version are to call it"
    record.hint = reply.trust[HINT] = text


def on_error(record: CallRecord, reply: Reply, text: str) -> OutcomeHook:
    """Returns the hook that gives the hint if the agent's own answer is an error. Its body stays as it is."""
    return partial(_give, record, reply.trust, text)


def _give(record: CallRecord, trust: Trust, text: str, outcome: Outcome) -> Sequence[Step]:
    if outcome.is_error:
        record.hint = trust[HINT] = text
    return ()
