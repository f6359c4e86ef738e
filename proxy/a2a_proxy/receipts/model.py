"""What a receipt says. docs/proof.md specifies the stored form."""

from typing import Literal, NotRequired, TypedDict

ANSWERED = "ANSWERED"
CALLER_LEFT = "CALLER_LEFT"


class Receipt(TypedDict):
    """One side's record of one answer, or of one step of a stream. It holds hashes, never bodies."""

    action: Literal["a2a_send", "a2a_receive"]
    part: Literal["answer", "open", "seal"]  # a stream has one `open` and a `seal` a turn, or only `seal`s
    outcome: str  # ANSWERED, CALLER_LEFT or a refusal's reason
    request_id: str
    agent: str  # the config name of the local agent
    method: str  # how the caller was identified, as in Trust-Method
    caller: NotRequired[str]
    callee: NotRequired[str]
    peer: NotRequired[str]  # the agent that a gateway chose
    operation: NotRequired[str]
    binding: NotRequired[str]
    version: NotRequired[str]
    task: NotRequired[str]
    context: NotRequired[str]
    message: NotRequired[str]
    state: NotRequired[str]  # of the task, as A2A 0.3 spells it
    skill: NotRequired[str]
    user: NotRequired[str]
    grant: NotRequired[str]  # the delegation's nonce
    charged: NotRequired[str]
    would_refuse: NotRequired[str]  # in audit mode
    status: NotRequired[int]
    call: NotRequired[str]  # the `call` claim, equal on both sides
    request_hash: NotRequired[str]
    answer_hash: NotRequired[str]
    events: NotRequired[int]  # how many a seal covers
    events_hash: NotRequired[str]
    call_proof: NotRequired[str]
    envelope_text: NotRequired[str]  # with the next, for a caller that has only an envelope
    envelope_signature: NotRequired[str]
    answer_proof: NotRequired[str]  # on a stream, in its first receipt only
    seal_proof: NotRequired[str]
