"""Signs and verifies a JSON line whose last field holds the signatures of the rest of that line."""

from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.lines import Signer

M = TypeVar("M", bound=BaseModel)


class SignedLine(NamedTuple, Generic[M]):
    """One kind of such line."""

    kind: str  # It is the line's `type`, and the claim in which each JWS has the line's hash.
    model: type[M]

    @property
    def typ(self) -> str:
        return f"trust-{self.kind}+jwt"

    def sign(self, content: M, identities: Iterable[Identity]) -> bytes:
        """Returns the signed line.

        The signers are listed in what they sign, so that no signature can be dropped.
        """
        signers = {str(Signer.of(identity)): identity for identity in identities}
        fields = content.model_dump(exclude_defaults=True)
        body = lines.dumps({"type": self.kind, **fields, "signers": list(signers)})
        claims = {self.kind: digest(body)}
        return _joined(body, [lines.sign(identity, self.typ, claims) for identity in signers.values()])

    def verified(self, line: bytes, record: dict[str, Any]) -> tuple[M, list[Signer]]:
        """Verifies a line, and returns its content and signers.

        `record` is `line`, parsed. Raises ValueError with the cause.
        """
        tokens = record.get("signatures")
        if not isinstance(tokens, list) or not tokens:
            raise ValueError("it is not signed")
        signatures = [lines.verified(token, self.typ) for token in tokens]
        body = line.rpartition(b',"signatures":')[0] + b"}"
        signed = digest(body)
        if line != _joined(body, tokens) or any(claims.get(self.kind) != signed for _, claims in signatures):
            raise ValueError("it was changed")
        signers = [signer for signer, _ in signatures]
        if record.get("signers") != [str(signer) for signer in signers]:
            raise ValueError("its signatures are not those that `signers` lists")
        try:
            return self.model.model_validate(record, strict=True), signers
        except ValidationError as error:
            raise ValueError(f"its `{error.errors()[0]['loc'][0]}` is malformed") from None


def _joined(body: bytes, signatures: list[str]) -> bytes:
    return b'%b,"signatures":%b}' % (body[:-1], lines.dumps(signatures))
