"""Card signatures: detached JWSs over RFC 8785, as in section 8.4 of the A2A specification."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson
import rfc8785

from a2a_proxy.crypto.encoding import b64, unb64
from a2a_proxy.crypto.keys import Identity, verifies
from a2a_proxy.wire.card_form import as_parsed
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.signed_forms import signed_forms

MAX_SIGNATURES = 8


def signed(card: Card, signer: Identity) -> Card:
    """Signs the card as served, and the form that a2a-sdk 1.x verifies. Raises ValueError."""
    forms = [card]
    with suppress(TypeError, AttributeError):
        forms.append(as_parsed(card))
    protected = b64(orjson.dumps({"alg": "EdDSA", "typ": "JOSE", "kid": signer.kid}))
    signatures = [signer.key.sign(f"{protected}.{_payload(form)}".encode()) for form in forms]
    return {**card, "signatures": [{"protected": protected, "signature": b64(s)} for s in signatures]}


def is_signed_by(card: Card, keys: Sequence[bytes]) -> bool:
    """Tells whether one of the keys signed the card, as it was served or without its default values."""
    signatures = card.get("signatures")
    if not (signatures and isinstance(signatures, list)):
        return False
    for form in signed_forms({name: value for name, value in card.items() if name != "signatures"}):
        try:
            payload = _payload(form)
        except ValueError:
            return False
        for entry in signatures[:MAX_SIGNATURES]:
            with suppress(ValueError, TypeError, KeyError):  # others' signatures may sit beside the DID's
                if verifies(keys, f"{entry['protected']}.{payload}".encode(), unb64(entry["signature"])):
                    return True
    return False


def _payload(form: Any) -> str:
    return b64(rfc8785.dumps(_as_doubles(form)))


def _as_doubles(value: Any) -> Any:
    """Converts integers to doubles.

    RFC 8785 knows doubles only, and the library will not round a big integer to one.
    """
    if isinstance(value, dict):
        return {key: _as_doubles(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_as_doubles(item) for item in value]
    return float(str(value)) if type(value) is int else value
