"""Determines the evidence for a body: who signed its hash, or else who only recorded it."""

from collections.abc import Sequence

from a2a_proxy.receipts.conversation.holding import HeldBody
from a2a_proxy.receipts.conversation.model import Basis, KeptReceipt, malformed
from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.trace.hop import Testimony

CALL_PROOFS = ("call_proof", "redacted_proof")
ENVELOPE = "envelope_text"
ALL_PROOFS = (*CALL_PROOFS, ENVELOPE, "answer_proof", "seal_proof", "push_proof")

_WITNESS = "the file's signer"


class CheckedReceipt(Testimony):
    """A receipt with its bodies. One that has a `fault` supports nothing."""

    def __init__(self, kept: KeptReceipt, keys: StatedKeys) -> None:
        super().__init__(kept.signer, kept.receipt, keys)
        self.kept = kept
        if not self.fault and (cause := malformed(kept.receipt)):
            self.fault = f"a receipt that {self.recorder} signed is malformed: {cause}"
        self.is_own_key_known = (
            not self.recorder.startswith("did:web:")
            or kept.is_key_known
            or kept.signer.public in keys.get(self.recorder, ())
        )

    @property
    def shows_its_call(self) -> bool:
        """An answer names only the hash `call`. This tells whether that is known to be this very call's."""
        fields = [each.field for each in self.signatures]  # The first is that of the caller, if it signed.
        is_copy_answered = fields[:1] == ["redacted_proof"] and "answer_proof" in fields
        is_proved = fields[:1] in (["call_proof"], [ENVELOPE]) or is_copy_answered
        is_agents = not (self.is_send or self.kept.witnesses) and self.is_own_key_known
        return bool(self.text("call") and self.text("request_hash")) and (is_proved or is_agents)

    def bodies(self, kind: str) -> list[HeldBody]:
        return [body for body in self.kept.bodies if body.kind == kind]

    def signers(self, fields: Sequence[str]) -> dict[str, bool]:
        """Tells of each signer whether it was checked. A key that only its own file states checks nothing."""
        return {
            each.signer: each.is_checked and (self.is_own_key_known or each.signer != self.recorder)
            for each in self.signatures
            if each.field in fields
        }


def of_request(receipts: Sequence[CheckedReceipt], caller: str, envelope: str) -> Basis:
    """`receipts` are those of one call that have this request's hash. The `envelope` signs its parts."""
    enveloped = [each for each in receipts if envelope and each.text(ENVELOPE) == envelope]
    for fields, holders, verdict, phrase in (
        (CALL_PROOFS, receipts, "signed", "signed by the caller"),
        ((ENVELOPE,), enveloped, "envelope", "its parts are signed by the caller"),
    ):
        if not (signed := [each for each in holders if caller in each.signers(fields)]):
            continue
        if not any(each.signers(fields)[caller] for each in signed):
            return _unchecked("caller", receipts)
        # The agent's answer names the hash of the caller's signature, so it shows that the agent got this.
        for each in signed:
            if each.text("call") and each.signers(("answer_proof",)).get(agent := each.text("callee")):
                phrase += ", countersigned by the agent"
                return Basis(verdict, phrase, (caller, agent), _recorders(receipts))
        return Basis(verdict, phrase, (caller,), _recorders(receipts))
    return word(receipts)


def of_answer(receipts: Sequence[CheckedReceipt], field: str, agent: str) -> Basis:
    """`receipts` are those of one call that have this body's hash, which the proof in `field` covers."""
    checks = [signers[agent] for each in receipts if agent in (signers := each.signers((field,)))]
    if not checks:
        return word(receipts)
    if not any(checks):
        return _unchecked("agent", receipts)
    return Basis("signed", "signed by the agent", (agent,), _recorders(receipts))


def quoted(basis: Basis) -> Basis:
    """Returns the basis of a caller's message that is known only from an answer with this basis."""
    verdict = "word" if basis.verdict == "word" else "quoted"
    return basis._replace(verdict=verdict, phrase=f"only as the agent quotes it, which is {basis.phrase}")


def word(receipts: Sequence[CheckedReceipt]) -> Basis:
    whose = {_whose(each) for each in receipts}
    names = "both proxies" if len(whose - {_WITNESS}) == 2 else " and ".join(sorted(whose))
    return Basis("word", f"only the word of {names}", (), _recorders(receipts))


def false(receipts: Sequence[CheckedReceipt]) -> Basis:
    return Basis("false", "a check failed", (), _recorders(receipts))


def _whose(receipt: CheckedReceipt) -> str:
    if receipt.kept.witnesses:
        return _WITNESS
    return "the caller's proxy" if receipt.is_send else "the agent's proxy"


def _unchecked(role: str, receipts: Sequence[CheckedReceipt]) -> Basis:
    said = word(receipts)
    return said._replace(verdict="unchecked", phrase=f"the {role}'s did:web key is unknown, so {said.phrase}")


def _recorders(receipts: Sequence[CheckedReceipt]) -> tuple[str, ...]:
    signers = (signer for each in receipts for signer in each.kept.witnesses or [each.kept.signer])
    return tuple(dict.fromkeys(signer.did for signer in signers))
