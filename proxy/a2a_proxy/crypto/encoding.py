"""Unpadded base64url and the hash that proofs and receipts use."""

from binascii import a2b_base64, b2a_base64
from hashlib import sha256

_TO_URL, _FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")


def b64(data: bytes) -> str:
    return b2a_base64(data).translate(_TO_URL, b"=\n").decode()


def unb64(text: str) -> bytes:
    """Accepts the one canonical spelling only, so that equal bytes mean equal text. Raises ValueError."""
    data = a2b_base64(str.encode(text, "ascii").translate(_FROM_URL) + b"==")
    if b64(data) != text:
        raise ValueError("not canonical base64url")
    return data


def digest(data: bytes) -> str:
    """Returns H(x) of docs/proof.md, which is SHA-256 in unpadded base64url."""
    return b64(sha256(data).digest())
