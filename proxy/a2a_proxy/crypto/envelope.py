"""The Aletheia sender envelope: an Ed25519 signature over a message's id and parts."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from a2a_proxy.crypto import jsjson
from a2a_proxy.crypto.did import is_did
from a2a_proxy.crypto.keys import Identity, verifies
from a2a_proxy.wire.refusal import Reason, Refusal

KEY = "urn:aletheia:sender-identity:v1"
SKEW_MS = 30_000

_SIGNATURE = re.compile(r"[0-9a-fA-F]{128}")


class Envelope(Struct, frozen=True):
    did: str
    signature: str
    timestamp: float  # Unix milliseconds
    message_id: str

    @property
    def marked(self) -> bool:
        """Tells whether the timestamp ends in .5, which signals that a proof was sent too.

        That exposes a downgrade in which the proof is stripped.
        """
        return self.timestamp % 1 == 0.5

    def signed_text(self, parts_digest: str) -> bytes:
        return _signed_text(self.did, self.timestamp, self.message_id, parts_digest)


def parts_digest(parts: Any) -> str:
    return jsjson.sha256_hex(parts)


def sign(sender: Identity, message_id: str, digest: str, timestamp: float) -> Envelope:
    signature = sender.key.sign(_signed_text(sender.did, timestamp, message_id, digest))
    return Envelope(sender.did, signature.hex(), timestamp, message_id)


def to_json(envelope: Envelope) -> dict[str, Any]:
    return {
        "senderDid": envelope.did,
        "signature": envelope.signature,
        "timestamp": envelope.timestamp,
        "messageId": envelope.message_id,
    }


def read(value: Any, message_id: str, now: float, max_age: float) -> Envelope:
    """Makes every check that needs no key. `now` and `max_age` are in seconds."""
    if not isinstance(value, dict):
        raise _invalid("it is not an object")
    did, signature, timestamp = value.get("senderDid", ""), value.get("signature"), value.get("timestamp")
    if not is_did(did):
        raise _invalid("`senderDid` is not a DID")
    if not (isinstance(signature, str) and _SIGNATURE.fullmatch(signature)):
        raise _invalid("`signature` is not 128 hex digits")
    if isinstance(timestamp, bool) or not isinstance(timestamp, (int, float)):
        raise _invalid("`timestamp` is not a number")
    if not message_id or value.get("messageId") != message_id:
        raise _invalid("its `messageId` is not the message's")
    now_ms = round(now * 1000)
    if not now_ms - max_age * 1000 <= timestamp <= now_ms + SKEW_MS:
        raise Refusal(
            Reason.SIGNATURE_EXPIRED,
            f"a sender envelope lasts {max_age:g} s here; sign afresh and check both clocks",
        )
    return Envelope(did, signature, timestamp, message_id)


def verify(envelope: Envelope, digest: str, keys: Iterable[bytes]) -> bytes:
    """Returns the signed text, which is the envelope's replay key."""
    text = envelope.signed_text(digest)
    if not verifies(keys, text, bytes.fromhex(envelope.signature)):
        raise _invalid(f"the parts were changed, or {envelope.did} did not sign them")
    return text


def _signed_text(did: str, timestamp: float, message_id: str, digest: str) -> bytes:
    layout = b'{"payload":{"messageId":%b,"partsDigest":"%b"},"signer":"%b","timestamp":%b}'
    return layout % (jsjson.stringify(message_id), digest.encode(), did.encode(), jsjson.stringify(timestamp))


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.SIGNATURE_INVALID, f"the sender envelope does not verify: {cause}")
