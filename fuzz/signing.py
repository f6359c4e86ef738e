"""Signs any text as a line, as a dishonest proxy could."""

from typing import Any

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.signed_lines import SignedLine
from fuzz.jws import ALICE


def signed(kind: SignedLine[Any], text: bytes) -> bytes:
    """`text` stands for an object that has no `signers` yet."""
    body = b'%b,"signers":%b' % (text.replace(b"\n", b"")[:-1], lines.dumps([str(Signer.of(ALICE))]))
    signature = lines.sign(ALICE, kind.typ, {kind.kind: digest(body + b"}")})
    return b'%b,"signatures":%b}' % (body, lines.dumps([signature]))
