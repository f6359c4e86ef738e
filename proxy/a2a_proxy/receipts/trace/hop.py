"""One call, as its sender and its receiver recorded it, and what their signatures show."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from a2a_proxy.crypto import chain
from a2a_proxy.crypto.chain import UserChain
from a2a_proxy.receipts import evidence
from a2a_proxy.receipts.evidence import Signature, StatedKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.timeline import timeline
from a2a_proxy.wire.refusal import AFTER_FORWARDING, Reason

_PROOFS = ("call_proof", "redacted_proof")
_OF_CALL = (*_PROOFS, "envelope_text")
_BEFORE_FORWARDING = frozenset(Reason) - AFTER_FORWARDING


class Testimony:
    """A receipt, with who signed it and what the proofs in it showed. Its fields may hold anything."""

    __slots__ = (
        "chain",
        "fault",
        "is_by_party",
        "is_send",
        "names_chain",
        "receipt",
        "recorder",
        "signatures",
    )

    def __init__(self, signer: Signer, receipt: dict[str, Any], keys: StatedKeys) -> None:
        self.recorder, self.receipt = signer.did, receipt
        self.is_send = receipt.get("action") == "a2a_send"
        self.is_by_party = self.recorder == self.text("caller" if self.is_send else "callee")
        self.signatures: list[Signature] = []
        self.chain: UserChain | None = None
        self.names_chain = False  # The call's proof does, even if the receipt keeps none.
        self.fault = ""
        try:
            if not self.is_by_party:
                raise ValueError("it names another as its " + ("caller" if self.is_send else "callee"))
            self.signatures = evidence.signatures(receipt, signer, keys)
            self.chain = chain.parse(self.text("user_chain")) if "user_chain" in receipt else None
            self.names_chain = "chain" in evidence.call_claims(receipt)
        except ValueError as error:
            self.fault = f"in a receipt that {self.recorder} signed, {error}"

    def text(self, name: str) -> str:
        return value if isinstance(value := self.receipt.get(name), str) else ""

    @property
    def unchecked(self) -> list[str]:
        return [each.signer for each in self.signatures if not each.is_checked]

    @property
    def is_chain_checked(self) -> bool:
        """Tells whether every link verified, and the call's proof names this chain."""
        links = (each.is_checked for each in self.signatures if each.field == "user_chain")
        return bool(self.chain) and self.names_chain and all(links)

    @property
    def is_call_signed(self) -> bool:
        """Tells whether the caller signed the call.

        An envelope names no receiver, so only its sender can say where it went.
        """
        return self.caller in self._signers(*(_OF_CALL if self.is_send else _PROOFS))

    @property
    def is_answer_signed(self) -> bool:
        return bool(self.text("call")) and self.text("callee") in self._signers("answer_proof")

    @property
    def is_signed(self) -> bool:
        """Tells whether both the call and its answer are signed.

        Only within one receipt is it checked that the answer is to this very call.
        """
        return self.is_call_signed and self.is_answer_signed

    @property
    def is_turned_away(self) -> bool:
        return self.text("part") == "answer" and self.text("outcome") in _BEFORE_FORWARDING

    @property
    def caller(self) -> str:
        """Returns who signed the call, or else the name that the receiver gave its caller."""
        return next((each.signer for each in self.signatures if each.field in _OF_CALL), self.text("caller"))

    @property
    def hop_name(self) -> Hashable:
        """Returns a key that all receipts of one call share, and that a stranger cannot forge."""
        if self.is_by_party and self.text("call"):
            return self.text("call"), self.caller, self.text("callee")
        # A request id may be used twice. It is needed only to join the receipts of a stream or a late answer.
        is_whole = self.text("part") == "answer" and (self.is_send or not self.text("txn"))
        if is_whole or not self.is_by_party:
            return self
        return (
            self.recorder,
            self.is_send,
            *map(self.text, ("request_id", "txn", "caller", "callee", "message")),
        )

    def _signers(self, *fields: str) -> set[str]:
        return {each.signer for each in self.signatures if each.is_checked and each.field in fields}


@dataclass(eq=False, slots=True)
class Hop:
    """A call. One with no testimony is known only from a call that it led to."""

    caller: str
    callee: str
    at: int  # of its first receipt, or else of its link or of the call that it led to
    txn: str = ""
    chain: UserChain | None = None
    is_chain_checked: bool = False  # The key of every link was known.
    signatures: list[Signature] = field(default_factory=list)
    sends: list[Testimony] = field(default_factory=list)
    receives: list[Testimony] = field(default_factory=list)
    replays: int = 0
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # These may have an honest cause.
    children: list["Hop"] = field(default_factory=list)

    @classmethod
    def of(cls, testimony: Iterable[Testimony]) -> "Hop":
        """Joins the receipts of one call."""
        heard = sorted(testimony, key=lambda each: (each.receipt["at"], each.receipt["seq"]))
        hop = cls(heard[0].caller, heard[0].text("callee"), heard[0].receipt["at"])
        hop.sends = [each for each in heard if each.is_send]
        receives = [each for each in heard if not each.is_send]
        # Anybody on the way can send a copy of the call, which may be refused for any reason.
        hop.receives = [each for each in receives if not each.is_turned_away] or receives[:1]
        hop.replays = len(receives) - len(hop.receives)
        hop.txn = hop.said("txn")
        hop.chain = next((each.chain for each in heard if each.chain), None)
        hop.is_chain_checked = any(each.is_chain_checked and each.chain == hop.chain for each in heard)
        hop.signatures = [signature for each in heard for signature in each.signatures]
        hop.faults = list(dict.fromkeys(each.fault for each in heard if each.fault))
        if not hop.faults:
            hop._compare_sides()
        if not hop.chain and any(each.names_chain for each in heard):
            hop.doubts.append("it was signed with a chain that no receipt here holds")
        return hop

    @property
    def testimony(self) -> list[Testimony]:
        """Returns all receipts, from the receiver's newest to the sender's oldest."""
        return (self.sends + self.receives)[::-1]

    def said(self, name: str) -> str:
        """Returns a field as the receiver recorded it, or else as the sender did."""
        return first_text(self.testimony, name)

    @property
    def user(self) -> str:
        """Returns the call's user. A chain that its receiver did not believe names no user."""
        if self.chain and self.receives:
            return first_text(self.receives, "user")
        return self.chain.user if self.chain else self.said("user")

    @property
    def is_user_signed(self) -> bool:
        return bool(self.chain and self.is_chain_checked and self.chain.user == self.user)

    @property
    def is_call_signed(self) -> bool:
        return any(each.is_call_signed for each in self.testimony)

    @property
    def is_answer_signed(self) -> bool:
        return any(each.is_answer_signed for each in self.testimony)

    @property
    def is_signed(self) -> bool:
        return any(each.is_signed for each in self.testimony)

    @property
    def is_proved(self) -> bool:
        """Tells whether both parties signed, and also everybody who passed the user on."""
        signed = [each for each in self.testimony if each.is_signed]
        if self.user:
            signed = [each for each in signed if each.is_chain_checked and each.chain == self.chain]
        return bool(signed) and (self.is_user_signed or not self.user) and not self.faults

    @property
    def unchecked(self) -> list[str]:
        """Returns the signers whose signatures could not be checked with a known key."""
        return list(dict.fromkeys(each.signer for each in self.signatures if not each.is_checked))

    @property
    def missing(self) -> list[str]:
        """Returns the parties from whom a receipt is expected, but missing."""
        has_left = not self.sends or bool(self.said("call"))
        lacking = [self.caller] if not self.sends and self.caller.startswith("did:") else []
        return lacking + ([self.callee] if not self.receives and has_left and self.callee else [])

    def _compare_sides(self) -> None:
        """An unsigned error may be a load balancer's, and the answer to a replay is not the first answer."""
        for each in self.testimony:
            if self.chain and (user := each.text("user")).startswith("jwt:") and user != self.chain.user:
                self.faults.append(f"{each.recorder} recorded another user than the one in its chain")
        # A timeline keeps one receipt of each place, and a party could give its chain the other's id.
        receipts = (each.receipt | {"chain": each.recorder + each.text("chain")} for each in self.testimony)
        for step in [] if self.replays else timeline(receipts):
            is_signed = {"answer_proof", "seal_proof"} & (step.send or {}).keys()
            names = [name for name in step.differences if is_signed or name == "request_hash"]
            self.faults += [f"the two sides recorded a different `{name}`" for name in names]
            for kind, _, finding in (each.partition(": ") for each in step.findings):
                (self.faults if kind == "DIFFERENT" else self.doubts).append(f"on its WebSocket, {finding}")


def first_text(testimony: Iterable[Testimony], name: str) -> str:
    return next(filter(None, (each.text(name) for each in testimony)), "")
