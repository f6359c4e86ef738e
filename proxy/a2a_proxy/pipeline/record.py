"""The one record of a call, from which its log line, its metrics and its receipts are made."""

import re
from itertools import compress
from operator import attrgetter
from time import perf_counter
from typing import Literal, NamedTuple

from msgspec import Struct, field

from a2a_proxy.config.models import Agent
from a2a_proxy.policy.facts import Caller
from a2a_proxy.receipts.model import ANSWERED, CallEvidence, CallFields
from a2a_proxy.store.base import Lane
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import FlowRequest, Refusal
from a2a_proxy.wire.registry import Record

Side = Literal["inbound", "outbound"]

_OWN_FIELDS = (
    *("operation", "binding", "version", "task", "context", "message", "state"),
    *("skill", "user", "grant", "charged", "rule", "approved_by", "would_refuse", "late"),
    *("via", "txn", "parent", "translated_from", "translated_to", "detail", "error"),
)
_own_values = attrgetter(*_OWN_FIELDS)
MAX_DETAIL = 400
_LINK = re.compile(r"\b[a-z+]+://\S+", re.IGNORECASE)
_QUOTED_LINK = re.compile(r"""(['"]) *[a-z+]+://(?:\\.|[^\\])*?\1""", re.IGNORECASE)  # as `quoted` writes it
_MAY_BE_SECRET = re.compile(r"[@?#]|/t/|\.\.\.")  # It has a login, a query or a token, or was cut short.


class PeerStatus(Struct, frozen=True):
    """As much as is known of a peer. One that a rule refused was not vetted, and so has the defaults."""

    did: str
    entry: Record | None = None  # in the registry
    is_live: bool | None = None
    card_signed: bool = False


class RefusalDetail(NamedTuple):
    """What the log says of a refusal. The exception is not kept, since its traceback holds the bodies."""

    advice: str
    status: int
    address: str
    code: int  # of JSON-RPC, or 0 for a flow request, which is no error
    rule: str = ""
    setting: tuple[str, ...] = ()

    @classmethod
    def of(cls, refusal: Refusal) -> "RefusalDetail":
        code = 0 if isinstance(refusal, FlowRequest) else refusal.code
        advice = _QUOTED_LINK.sub(_unless_secret, refusal.for_log or refusal.advice)
        return cls(advice, refusal.status, refusal.address, code, refusal.rule, refusal.setting)

    @property
    def for_receipt(self) -> str:
        """Receipts are shown to outsiders, and a URL that a caller gave may be an internal one."""
        return shortened(_QUOTED_LINK.sub("[link]", self.advice))


def _unless_secret(link: re.Match[str]) -> str:
    return "[link]" if _MAY_BE_SECRET.search(link[0]) else link[0]


class CallRecord(Struct):
    """Holds ids, names and signatures, and never a body. Fields stand under the phase that sets them."""

    side: Side
    request_id: str
    started: float = field(default_factory=perf_counter)

    # route
    agent: Agent | None = None  # the local one
    document: str = ""  # what was asked for, if it is not a call
    peer: PeerStatus | None = None  # the one that the call names, or else the last that was tried

    # decode
    operation: str = ""
    binding: str = ""
    version: str = ""
    task: str = ""
    context: str = ""
    message: str = ""

    # authenticate
    caller: Caller | None = None
    evidence: CallEvidence = field(default_factory=CallEvidence)
    lane: Lane | None = None  # The methods below move it. Without one a call leaves no receipt.
    user: str = ""  # A wallet is known only once its delegation is authorized.
    via: tuple[str, ...] = ()
    txn: str = ""
    parent: str = ""

    # authorize and claim
    skill: str = ""
    grant: str = ""
    would_refuse: str = ""
    waiver: RefusalDetail | None = None  # This is the refusal that `would_refuse` names.
    charged: str = ""
    rule: str = ""
    approved_by: str = ""

    # dispatch
    replica: str = ""  # It is an internal address, so the log has it and receipts do not.
    response_verified: bool | None = None  # None where no signed answer is expected
    translated_from: str = ""
    translated_to: str = ""
    peer_status: int | None = None  # A translated stream opened with this, which the peer's proof covers.

    # observe
    state: str = ""
    error: str = ""  # the agent's
    late: bool = False  # The caller has stopped waiting, and that is on record already.
    hint: str = ""  # This names a setting that may mend the agent's own error.
    awaits_answer: bool = True  # False once the answer, or the end of a stream's turn, is at hand

    # record
    has_receipt: bool = False

    # respond
    outcome: str = ANSWERED
    detail: str = ""  # This says why the call was refused, here or by a peer, or why it would have been.
    status: int | None = None
    final_status: int = 0  # of a gRPC stream that failed
    refusal: RefusalDetail | None = None  # if this proxy refused the call
    opened: float = 0.0  # when its stream opened

    def decoded(self, call: Call, is_a2a: bool) -> None:
        self.operation, self.binding = call.name, str(call.binding)
        self.version = call.version if is_a2a else ""
        self.task, self.context = call.task, call.context
        self.message = call.message.id if call.message else ""

    def authenticated(self, caller: Caller, evidence: CallEvidence | None) -> None:
        """`evidence` is None for a stranger, whose refusal must cost the store nothing."""
        self.caller = caller
        if evidence is not None:
            self.evidence, self.lane = evidence, "refused"

    @property
    def as_parent(self) -> str:
        """Returns the `parent` of the calls that serve this inbound one."""
        return self.evidence.get("call", self.request_id)

    def waived(self, refusal: Refusal) -> None:
        """Notes the first refusal that audit mode spares the call."""
        if not self.would_refuse:
            self.would_refuse, self.rule = refusal.reason.value, refusal.rule
            self.waiver = RefusalDetail.of(refusal)
            self.detail = self.waiver.for_receipt

    def admitted(self) -> None:
        self.lane = "admitted"

    def begin_attempt(self, call: Call, peer: PeerStatus | None) -> None:
        """Forgets all that was true only of the attempt before this one."""
        self.peer, self.task, self.context, self.response_verified = peer, call.task, call.context, None
        if self.side == "outbound":
            self.evidence, self.lane = {}, "refused"

    def takes_form(self, call: Call, sent: Call) -> None:
        """`binding` and `version` name the form that the receipt's hashes cover."""
        self.translated_from, self.translated_to = ("", "") if sent is call else (call.form, sent.form)
        if self.side == "outbound" and self.version:
            self.binding, self.version = str(sent.binding), sent.version

    def sending(self, evidence: CallEvidence, filled_ids: dict[str, str], expects_proof: bool) -> None:
        """Notes what an outbound attempt was signed and filled in with."""
        self.evidence, self.lane = evidence, "admitted"
        self.task = filled_ids.get("taskId", self.task)
        self.context = filled_ids.get("contextId", self.context)
        self.response_verified = False if expects_proof else None

    def not_sent(self) -> None:
        """A sender's receipt is among the admitted only if the call left."""
        if self.side == "outbound":
            self.lane = "refused"

    def observed(self, outcome: Outcome) -> None:
        self.task, self.state = outcome.task or self.task, outcome.state or self.state
        self.context = outcome.contexts[0] if outcome.contexts else self.context
        self.agent_erred(outcome.error)

    def agent_erred(self, error: str) -> None:
        """Notes the first error, if any. A refusal is not the agent's, though it has an error's form."""
        if error and not self.error and self.outcome == ANSWERED:
            self.error = error

    def refused(self, refusal: Refusal, can_be_stored: bool) -> None:
        self.lane = self.lane if can_be_stored else None
        self.outcome, self.rule = refusal.reason.value, refusal.rule or self.rule
        self.refusal = RefusalDetail.of(refusal)
        self.detail = self.refusal.for_receipt
        self.response_verified = self.response_verified and False

    def refused_by_peer(self, reason: str, undelivered: bool, words: str = "") -> None:
        """The peer's `words` are kept without their links, since one to its consent page is a credential."""
        said = _LINK.sub("[link]", words.removeprefix(f"{reason}: ")[: 2 * MAX_DETAIL])
        said = "".join(each if " " <= each <= "~" else "?" for each in said)
        self.outcome, self.detail = reason, shortened(f"the peer refused the call{said and ': '}{said}")
        if undelivered:
            self.lane = "refused"

    def fields(self) -> CallFields:
        """Returns what the log line and the receipts have in common, without what is empty."""
        values = _own_values(self)
        fields: CallFields = dict(compress(zip(_OWN_FIELDS, values), values))  # type: ignore[assignment]  # noqa: B905
        if caller := self.caller:
            fields["method"] = caller.method
            if caller.name:
                fields["caller"] = caller.name
            if self.agent and self.side == "inbound":
                fields["callee"] = self.agent.did
        if self.peer:
            fields["peer" if self.side == "inbound" else "callee"] = self.peer.did
        return fields


def shortened(detail: str) -> str:
    """Returns text that a receipt can hold, which a lone surrogate is not."""
    text = detail if len(detail) <= MAX_DETAIL else f"{detail[: MAX_DETAIL - 3]}..."
    return text if text.isascii() else text.encode(errors="replace").decode()
