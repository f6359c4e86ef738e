"""An export's last line. Checkpoints fix where chains end; it fixes which exist and where they start."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.lines import Signer


class Range(BaseModel):
    chain: str
    first: int
    last: int
    checkpoint: str  # its hash


class Manifest(BaseModel):
    at: int
    max_age: int  # `retention.receipts`, in seconds
    full: list[str]  # the lanes that were at their cap
    chains: list[Range]
    key_links: list[str] = []  # It is left out unless a signer has rotated its key.


def signed_line(manifest: Manifest, identities: Iterable[Identity]) -> bytes:
    """The signers are listed in what they sign, so that no signature can be dropped."""
    signers = {str(Signer.of(identity)): identity for identity in identities}
    body = lines.dumps(
        {"type": "manifest", **manifest.model_dump(exclude_defaults=True), "signers": list(signers)}
    )
    claims = {"manifest": digest(body)}
    return _joined(body, [lines.sign(identity, lines.MANIFEST, claims) for identity in signers.values()])


def verified(line: bytes, record: dict[str, Any]) -> tuple[Manifest, list[Signer]]:
    """`record` is `line`, parsed. Raises ValueError with the cause."""
    tokens = record.get("signatures")
    if not isinstance(tokens, list) or not tokens:
        raise ValueError("it is not signed")
    signatures = [lines.verified(token, lines.MANIFEST) for token in tokens]
    body = line.rpartition(b',"signatures":')[0] + b"}"
    signed = digest(body)
    if line != _joined(body, tokens) or any(claims.get("manifest") != signed for _, claims in signatures):
        raise ValueError("it was changed")
    signers = [signer for signer, _ in signatures]
    if record.get("signers") != [str(signer) for signer in signers]:
        raise ValueError("its signatures are not those that `signers` lists")
    try:
        return Manifest.model_validate(record, strict=True), signers
    except ValidationError as error:
        raise ValueError(f"its `{error.errors()[0]['loc'][0]}` is malformed") from None


def _joined(body: bytes, signatures: list[str]) -> bytes:
    return b'%b,"signatures":%b}' % (body[:-1], lines.dumps(signatures))
