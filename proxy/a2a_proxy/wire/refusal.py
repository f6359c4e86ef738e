"""The reasons for which the proxy refuses a call, and the exceptions that carry them."""

import reprlib
from enum import Enum, StrEnum, auto
from typing import Self


class Reason(StrEnum):
    """A refusal's public name, with its HTTP status."""

    status: int

    def __new__(cls, name: str, status: int) -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_, reason.status = name, status
        return reason

    @staticmethod
    def _generate_next_value_(name: str, *_: object, **__: object) -> str:
        return name

    MALFORMED_REQUEST = auto(), 400
    SIGNATURE_REQUIRED = auto(), 401
    SIGNATURE_INVALID = auto(), 401
    SIGNATURE_EXPIRED = auto(), 401
    REPLAYED = auto(), 401
    WRONG_AUDIENCE = auto(), 401
    PROOF_STRIPPED = auto(), 401
    CREDENTIAL_INVALID = auto(), 401
    DID_RESOLUTION_FAILED = auto(), 401
    TRUST_SCORE_BELOW_THRESHOLD = auto(), 403
    AGENT_NOT_ACTIVE = auto(), 403
    CALLER_DENIED = auto(), 403
    TARGET_DENIED = auto(), 403
    USER_REQUIRED = auto(), 403
    USER_INVALID = auto(), 403
    USER_DENIED = auto(), 403
    BLOCKED = auto(), 403
    DELEGATION_REQUIRED = auto(), 403
    DELEGATION_INVALID = auto(), 403
    DELEGATION_EXPIRED = auto(), 403
    DELEGATION_REVOKED = auto(), 403
    SPEND_LIMIT_EXCEEDED = auto(), 403
    SCOPE_NOT_GRANTED = auto(), 403
    SKILL_NOT_ALLOWED = auto(), 403
    RULE_DENIED = auto(), 403
    APPROVAL_REQUIRED = auto(), 403
    WEBHOOK_NOT_ALLOWED = auto(), 403
    ADDRESS_NOT_ALLOWED = auto(), 403
    AGENT_NOT_FOUND = auto(), 404
    TASK_NOT_FOUND = auto(), 404
    REQUEST_TIMEOUT = auto(), 408
    TOO_LARGE = auto(), 413
    UNSUPPORTED_CONTENT = auto(), 415
    RATE_LIMITED = auto(), 429
    INTERNAL_ERROR = auto(), 500
    AGENT_UNREACHABLE = auto(), 502
    INVALID_AGENT_RESPONSE = auto(), 502
    IDENTITY_MISMATCH = auto(), 502
    RESPONSE_NOT_VERIFIED = auto(), 502
    OUTCOME_UNKNOWN = auto(), 502
    AGENT_NOT_LIVE = auto(), 503
    REGISTRY_UNAVAILABLE = auto(), 503
    POLICY_UNAVAILABLE = auto(), 503
    STORE_UNAVAILABLE = auto(), 503
    OVERLOADED = auto(), 503
    AGENT_TIMEOUT = auto(), 504


# A call that ends with one of these may have reached the agent. With any other reason it has not.
AFTER_FORWARDING = frozenset(
    {
        Reason.INVALID_AGENT_RESPONSE,
        Reason.RESPONSE_NOT_VERIFIED,
        Reason.OUTCOME_UNKNOWN,
        Reason.AGENT_TIMEOUT,
        Reason.INTERNAL_ERROR,
    }
)

# JSON-RPC error codes. All but the first are defined by JSON-RPC or A2A.
REFUSED = -32000
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
TASK_NOT_FOUND = -32001
PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
INVALID_AGENT_RESPONSE = -32006
VERSION_NOT_SUPPORTED = -32009

_CODES = {
    Reason.MALFORMED_REQUEST: INVALID_REQUEST,
    Reason.TASK_NOT_FOUND: TASK_NOT_FOUND,
    Reason.INVALID_AGENT_RESPONSE: INVALID_AGENT_RESPONSE,
}


class Outage(Enum):
    """How a server failed that gave no word on what it was asked for."""

    SILENT = auto()
    BUSY = auto()  # It answered 408, 429 or 5xx.


class Refusal(Exception):
    """Ends a call. `advice` says what went wrong and what to do about it; the caller and the log see it."""

    address = ""  # that was tried. It may be internal, so only the log and a local agent see it
    for_log = ""  # The log has this in place of an advice that holds a link to the consent page.
    rule = ""  # This names the entry of `rules` that refused the call.
    setting: tuple[str, ...] = ()  # These are the keys, under the agent, of the setting that refused it.
    outage: Outage | None = None  # This is set where that is why an agent's card could not be read.

    def __init__(
        self, reason: Reason, advice: str, *, status: int = 0, code: int = 0, retry_after: int = 0
    ) -> None:
        super().__init__(f"{reason}: {advice}")
        self.reason = reason
        self.advice = advice
        self.status = status or reason.status
        self.code = code or _CODES.get(reason, REFUSED)
        self.retry_after = retry_after or int(self.status == 503)

    def again(self) -> "Refusal":
        """Returns a copy to raise from a cache, since raising one instance repeatedly grows its traceback."""
        copy = Refusal(
            self.reason, self.advice, status=self.status, code=self.code, retry_after=self.retry_after
        )
        copy.outage, copy.setting = self.outage, self.setting
        return copy.at(self.address)

    def at(self, address: object) -> Self:
        self.address = str(address)
        return self

    def by(self, rule: str) -> Self:
        self.rule = rule
        return self

    def under(self, *keys: str) -> Self:
        self.setting = keys
        return self


class NotSent(Refusal):
    """The agent could not be connected to, so no byte of the request left this process."""


class FlowRequest(Refusal):
    """A message that is refused so gets an agent's message, which asks a person to act, and no error."""

    flow: str  # This is its type.

    def __init__(self, reason: Reason, advice: str, payload: dict[str, object]) -> None:
        super().__init__(reason, advice)
        self.payload = payload


class ConsentNeeded(FlowRequest):
    """`payload` is what the user should grant."""

    flow = "urn:a2a:flow:delegation"


class ApprovalNeeded(FlowRequest):
    flow = "urn:a2a:flow:confirmation"

    def __init__(self, advice: str, rule: str) -> None:
        super().__init__(Reason.APPROVAL_REQUIRED, advice, {"rule": rule})
        self.rule = rule


def malformed(advice: str, code: int = INVALID_PARAMS) -> Refusal:
    return Refusal(Reason.MALFORMED_REQUEST, advice, code=code)


def too_deep(limit: int) -> Refusal:
    return Refusal(Reason.TOO_LARGE, f"the body nests deeper than limits.depth, {limit}; flatten it")


def too_many_values(limit: int) -> Refusal:
    return Refusal(Reason.TOO_LARGE, f"the body has more than limits.values, {limit}; send fewer")


def quoted(text: object) -> str:
    """Returns untrusted text in a short and printable form, for use in a message."""
    if not isinstance(text, str):
        return ascii(reprlib.repr(text))[1:-1]
    return ascii(text[:120] + "..." if len(text) > 120 else text)[:400]
