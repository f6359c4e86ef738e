"""The ways in which a WebSocket can end, each with its close frames and its outcome in the receipt."""

from typing import Literal, NamedTuple

from a2a_proxy.config.models import Limits
from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.websocket import BadFrame, CloseCode, Frame, Opcode, Party

MAX_REASON = 123  # A close frame has room for this many bytes.


class Closure(NamedTuple):
    by: Party | Literal["proxy"]
    code: int
    outcome: str = ANSWERED
    cause: str = ""  # It is ASCII, and never holds a party's own text.

    @property
    def frame(self) -> Frame:
        reason = f"{self.outcome}: {self.cause}" if isinstance(self.outcome, Reason) else self.cause
        return Frame(Opcode.CLOSE, reason.encode()[:MAX_REASON], self.code)


SHUTDOWN = Closure("proxy", CloseCode.GOING_AWAY, ANSWERED, "the proxy is shutting down; connect again")
NO_MEMORY = Closure(
    "proxy", CloseCode.TRY_AGAIN_LATER, Reason.OVERLOADED, "limits.buffered is reached; connect again shortly"
)
FAULT = Closure(
    "proxy",
    CloseCode.INTERNAL_ERROR,
    Reason.INTERNAL_ERROR,
    "the proxy has a fault; report this X-Request-Id",
)


def cut(party: Party) -> Closure:
    cause = f"the connection to the {party} broke without a close frame"
    if party == "caller":
        return Closure(party, CloseCode.GOING_AWAY, CALLER_LEFT, cause)
    return Closure(party, CloseCode.INTERNAL_ERROR, Reason.OUTCOME_UNKNOWN, cause)


def unreadable(party: Party, error: BadFrame, limits: Limits) -> Closure:
    if error.code == CloseCode.TOO_BIG:
        key, limit = ("limits.body", limits.body) if party == "caller" else ("limits.reply", limits.reply)
        cause = f"the {party}'s message is larger than {key}, {limit} bytes"
        return Closure("proxy", error.code, Reason.TOO_LARGE, cause)
    reason = Reason.MALFORMED_REQUEST if party == "caller" else Reason.INVALID_AGENT_RESPONSE
    return Closure("proxy", error.code, reason, f"the {party} sent a frame that RFC 6455 does not allow")


def refused(reason: Reason) -> Closure:
    cause = "the proxy would no longer admit this socket; a new handshake says why"
    return Closure("proxy", CloseCode.POLICY_VIOLATION, reason, cause)


def too_slow(seconds: float) -> Closure:
    cause = f"a large message took longer than limits.request, {seconds:g} s; send it at once"
    return Closure("proxy", CloseCode.POLICY_VIOLATION, Reason.REQUEST_TIMEOUT, cause)


def idle(seconds: float) -> Closure:
    cause = f"nothing passed for limits.stream_idle, {seconds:g} s; connect again"
    return Closure("proxy", CloseCode.GOING_AWAY, Reason.AGENT_TIMEOUT, cause)
