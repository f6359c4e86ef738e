"""The data types of a conversation, and of the receipts and bodies that it is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from a2a_proxy.receipts.conversation.holding import HeldBody
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.model import Receipt

ABSENCES = {
    "not recorded": "no bodies were recorded",
    "erased": "the bodies were erased",
    "expired": "the bodies have expired",
    "missing": "the bodies are not in an archive at hand",
    "encrypted": "the bodies are encrypted with a key that is not at hand",
    "withheld": "the bodies were left out of this file",
}

Role = Literal["caller", "agent"]
ItemKind = Literal["message", "artifact", "state", "call", "error", "refusal", "body", "gap", "fault"]
VERDICTS = ("false", "word", "quoted", "unchecked", "envelope", "signed")  # The weakest comes first.


class KeptReceipt(NamedTuple):
    """A receipt whose hash is the signed one, with the bodies that match the hashes in it."""

    receipt: dict[str, Any]
    line: bytes
    signer: Signer  # of its chain
    witnesses: Sequence[Signer] = ()  # If there are any, only they say that `signer` wrote it.
    is_key_known: bool = False  # The reader has the signer's key from elsewhere, which a did:web needs.
    is_stranger: bool = False  # It is in the config's store or archive, and signed with none of its keys.
    bodies: Sequence[HeldBody] = ()
    absent: str = ""  # one of ABSENCES
    fault: str = ""  # why its bodies are false


def malformed(receipt: dict[str, Any]) -> str:
    """Says why this is no receipt of a call, if it is none. A chain's signer can sign any text."""
    try:
        msgspec.convert(receipt, Receipt)
    except msgspec.ValidationError as error:
        return str(error)
    if "events_hash" in receipt and "events" not in receipt:
        return "it has `events_hash` without `events`"
    is_hashed = all("hash" in party for party in receipt.get("websocket", {}).values())
    return "" if is_hashed else "its `websocket` lacks a `hash`"


class ShownPart(NamedTuple):
    kind: Literal["text", "data", "file"]
    text: str = ""
    cut: int = 0  # This many characters were left out.
    name: str = ""
    media_type: str = ""
    url: str = ""
    size: int | None = None
    fingerprint: bytes = b""  # It is the same for equal content in any version and binding.

    def to_json(self) -> dict[str, Any]:
        if self.kind != "file":
            return {"kind": self.kind, "text": self.text, **({"cut": self.cut} if self.cut else {})}
        named = {"kind": self.kind, "name": self.name, "media_type": self.media_type, "url": self.url}
        return {
            name: value for name, value in {**named, "size": self.size}.items() if value not in ("", None)
        }


class Basis(NamedTuple):
    """What an item rests on."""

    verdict: str  # one of VERDICTS
    phrase: str
    signed_by: tuple[str, ...] = ()
    recorded_by: tuple[str, ...] = ()

    @property
    def strength(self) -> tuple[int, int, int]:
        return VERDICTS.index(self.verdict), len(self.signed_by), len(self.recorded_by)


class Setting(NamedTuple):
    """The call in which something was said."""

    caller: str
    callee: str
    user: str
    operation: str
    request_id: str
    is_push: bool


@dataclass(slots=True, eq=False)
class ConversationItem:
    at: int
    kind: ItemKind
    role: Role
    title: str
    basis: Basis
    setting: Setting
    task: str = ""
    id: str = ""
    state: str = ""
    stamp: str = ""  # the agent's own time of a state, which tells a repeat from a return to that state
    parts: Sequence[ShownPart] = ()
    absent: str = ""
    times: int = 1
    until: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def parties(self) -> tuple[str, str]:
        """Who speaks, and to whom."""
        caller, callee = self.setting.caller, self.setting.callee
        return (caller, callee) if self.role == "caller" else (callee, caller)

    @property
    def topic(self) -> tuple[str, str]:
        """Two agents may give their tasks one id."""
        return self.setting.callee, self.task

    def to_json(self) -> dict[str, Any]:
        setting, basis = self.setting, self.basis
        fields = {
            "kind": self.kind,
            "role": self.role,
            **dict(zip(("from", "to"), self.parties, strict=True)),
            "user": setting.user,
            "task": self.task,
            "operation": setting.operation,
            "request_id": setting.request_id,
            "title": self.title,
            "id": self.id,
            "state": self.state,
            "parts": [part.to_json() for part in self.parts],
            "verdict": basis.verdict,
            "basis": basis.phrase,
            "signed_by": list(basis.signed_by),
            "recorded_by": list(basis.recorded_by),
            "push": setting.is_push,
            "absent": self.absent,
            **({"times": self.times, "until": self.until} if self.times > 1 else {}),
            "notes": self.notes,
        }
        return {"at": self.at, **{name: value for name, value in fields.items() if value}}
