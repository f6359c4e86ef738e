"""The fields of a receipt. docs/formats.md specifies the stored form."""

from collections.abc import Sequence
from typing import Literal, TypedDict

ANSWERED = "ANSWERED"
CALLER_LEFT = "CALLER_LEFT"
# A push notification is on record once it is known to be its task's, and again if it is given up.
ACCEPTED = "ACCEPTED"
UNDELIVERED = "UNDELIVERED"
CHANGED = "CHANGED"  # This is the outcome of a block, a revocation, or the end of either.

FAILED_STATES = ("failed", "rejected")  # An answer with a task in one of these counts as the agent's error.

# A stream has one `open` and a `seal` for each turn, or only `seal`s. A WebSocket has `open` and `close`.
Part = Literal["answer", "open", "seal", "close", "push"]


class CallFields(TypedDict, total=False):
    """These describe a call, in its log line and its receipts alike."""

    caller: str
    method: str  # how the caller was identified, as in Trust-Method
    callee: str
    peer: str  # the agent behind a gateway
    operation: str
    binding: str
    version: str
    translated_from: str  # what the caller spoke, such as "0.3 JSONRPC", if the call was translated
    translated_to: str
    task: str
    context: str
    message: str
    state: str  # of the task, as A2A 0.3 spells it
    skill: str
    user: str  # a wallet's address, or jwt:ISSUER#SUBJECT
    via: Sequence[str]  # who acted for the user, first to last
    txn: str  # the same for a whole tree of calls, and only its sender's word
    parent: str  # of a send: the `call`, or else the request id, of the inbound call that it serves
    grant: str  # the delegation's nonce
    charged: str
    rule: str  # the entry of `rules` that refused the call, or had it approved
    approved_by: str
    would_refuse: str  # in audit mode
    detail: str  # why the call was refused, or would have been
    error: str  # The agent answered with this error, such as "-32002", "HTTP 500" or "gRPC 13".
    late: bool  # The answer came after its caller had left or timed out, and the caller never saw it.


class CallEvidence(TypedDict, total=False):
    """These show who signed the call."""

    call: str  # the `call` claim, equal on both sides
    request_hash: str
    upgrade: str  # "websocket", for a signed handshake
    call_proof: str
    redacted_proof: str  # in place of `call_proof`, where the query may hold a secret
    user_chain: str  # the Trust-Chain that was sent, or that arrived and verified
    envelope_text: str  # with the next, for a caller that has only an envelope
    envelope_signature: str


class AnswerEvidence(TypedDict, total=False):
    """These show what was answered or notified, and who signed that."""

    status: int
    answer_hash: str
    answer_proof: str  # on a stream, in its first receipt only
    events: int  # how many a seal covers
    events_hash: str
    seal_proof: str
    final_status: int  # of a gRPC stream that failed
    closed_by: str  # who began to close a WebSocket: caller, service or proxy
    websocket: dict[str, dict[str, int | str]]  # the hash chains of the caller's and the service's messages
    push: str  # a push notification's id, equal on both sides
    push_hash: str  # of its body, as that passed between the two sides
    push_proof: str  # a peer's
    bodies: str  # where the archive has the bodies that the receipt's hashes cover


class Receipt(CallFields, CallEvidence, AnswerEvidence):
    """One side's record of one answer, or of one step of a stream. It holds hashes, never bodies."""

    action: Literal["a2a_send", "a2a_receive"]
    part: Part
    outcome: str  # ANSWERED, CALLER_LEFT or a refusal's reason
    request_id: str
    agent: str  # the config name of the local agent


class ChangeFields(TypedDict, total=False):
    """These describe a change to the blocks or the revocations."""

    operation: Literal["block", "unblock", "revoke", "unrevoke", "erase"]
    caller: str  # whom a block names
    user: str  # whose grants are revoked, or again whom a block names, if that is a user
    task: str  # whose bodies are erased
    context: str
    grant: str
    reason: str
    until: str


class ChangeReceipt(ChangeFields):
    action: Literal["trust_change"]
    part: Literal["answer"]
    outcome: str  # CHANGED
    request_id: str
    agent: str  # the config name of the agent whose key signs it
    changed_by: str  # command, api or consent page
