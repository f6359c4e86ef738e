"""Unpadded base64url and the hash that proofs and receipts use."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256


def b64(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def unb64(text: str) -> bytes:
    """Accepts the one canonical spelling only, so that equal bytes mean equal text. Raises ValueError."""
    data = urlsafe_b64decode(text + "==")
    if b64(data) != text:
        raise ValueError("not canonical base64url")
    return data


def digest(data: bytes) -> str:
    """H(x) of docs/proof.md."""
    return b64(sha256(data).digest())
