"""The manifest, which is an export's last line.

Checkpoints prove where chains end. The manifest proves which chains exist, and where they start.
"""

from pydantic import BaseModel

from a2a_proxy.receipts.signed_lines import SignedLine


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


MANIFEST = SignedLine("manifest", Manifest)
