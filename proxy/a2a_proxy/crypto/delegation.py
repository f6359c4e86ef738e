"""The Aletheia user delegation: an EIP-712 signature by which a wallet lets one agent act for it.

eth-account is imported on first use, since that takes most of a second.
"""

import re
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from cachetools import LRUCache

from a2a_proxy.crypto.money import Money
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.text import is_unicode

KEY = "urn:aletheia:user-delegation:v1"
MAX_TEXT = 1024

_DOMAIN = {"name": "Aletheia User Delegation", "version": "1"}
_FIELDS = {
    "userAddress": "address",
    "delegateDid": "string",
    "scope": "string",
    "exp": "uint256",
    "nonce": "string",
}
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_SIGNATURE = re.compile(r"0x[0-9a-fA-F]{130}")
_SECONDS = re.compile(r"[0-9]{1,78}")
_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0  # of secp256k1
_PYTHONS_RECURSION_LIMIT = 1000

# py_ecc, under eth-account, raises the recursion limit so far that deep JSON would overflow the C stack.
# Its own import is quick, so that is done and undone here, even if a plugin has imported it already.
with suppress(ImportError):
    import_module("py_ecc")
sys.setrecursionlimit(min(sys.getrecursionlimit(), _PYTHONS_RECURSION_LIMIT))


@dataclass(frozen=True, slots=True)
class Terms:
    """What a user signs."""

    user: str
    delegate: str
    scope: str
    expires: int
    nonce: str
    limit: tuple[str, str] | None = None  # amount and currency, as written


@dataclass(frozen=True, slots=True)
class Grant:
    """A verified delegation. `user` and `nonce` name it: revocation and spend hang on them."""

    user: str  # checksummed
    nonce: str
    scope: str
    expires: int
    limit: Money | None

    def covers(self, scope: str) -> bool:
        return self.scope == "*" or scope in self.scope.split(" ")


_recovered: LRUCache[tuple[Terms, str], Grant] = LRUCache(
    1 << 21, getsizeof=lambda grant: 512 + len(grant.scope) + len(grant.nonce)
)
_lock = threading.Lock()
# Two threads that enter these packages by different modules at once may each get one that is half imported.
_importing = threading.Lock()


def import_library() -> None:
    with _importing:
        import_module("eth_account")


def read(value: Any, caller: str, now: float) -> tuple[Terms, str]:
    """Makes every check except that of the signature. Returns the terms and signature for `recover`."""
    if not isinstance(value, dict) or not isinstance(fields := value.get("delegation"), dict):
        raise _invalid("it must be an object with `delegation` and `signature`")
    terms = Terms(
        _text(fields, "userAddress"),
        _text(fields, "delegateDid"),
        _text(fields, "scope"),
        _seconds(fields.get("exp")),
        _text(fields, "nonce"),
        None
        if (limit := fields.get("amountLimit")) is None
        else (_text(limit, "max"), _text(limit, "currency")),
    )
    signature = _text(value, "signature")
    if terms.delegate != caller:
        raise _invalid(f"it is for {quoted(terms.delegate)}, not for the verified caller {caller}")
    if terms.expires < int(now):
        raise Refusal(Reason.DELEGATION_EXPIRED, "the delegation has expired; ask the user for a new one")
    return terms, signature


def known(terms: Terms, signature: str) -> Grant | None:
    """Returns the cached result of an earlier `recover`, since a grant is attached to many messages."""
    with _lock:
        return _recovered.get((terms, signature))


def recover(terms: Terms, signature: str) -> Grant:
    """Checks that the user signed the terms. Takes milliseconds, and may run in a thread."""
    import_library()
    from eth_account.messages import encode_typed_data

    try:
        user = checksummed(terms.user)
        limit = Money.of(*terms.limit) if terms.limit else None
    except ValueError as error:
        raise _invalid(str(error)) from None
    if not _SIGNATURE.fullmatch(signature):
        raise _invalid("`signature` must be 0x and 130 hex digits")
    if int(signature[66:130], 16) > _HALF_ORDER or int(signature[130:], 16) not in (0, 1, 27, 28):
        raise _invalid("`signature` must have a low s, and a v of 0, 1, 27 or 28")
    if _signer(encode_typed_data(full_message=typed_data(terms)), signature) != user:
        raise _invalid(f"it was changed, or {user} did not sign it")
    grant = Grant(user, terms.nonce, terms.scope, terms.expires, limit)
    with _lock:
        _recovered[terms, signature] = grant
    return grant


def signer_of_text(text: str, signature: str) -> str | None:
    """Returns the address whose `personal_sign` this is, or None for a malformed signature."""
    import_library()
    from eth_account.messages import encode_defunct

    return _signer(encode_defunct(text=text), signature)


def _signer(message: Any, signature: str) -> str | None:
    from eth_account import Account
    from eth_keys.exceptions import BadSignature
    from eth_utils.exceptions import ValidationError

    if not _SIGNATURE.fullmatch(signature):
        return None
    try:
        return str(Account.recover_message(message, signature=signature))
    except (BadSignature, ValidationError, ValueError):
        return None


def typed_data(terms: Terms) -> dict[str, Any]:
    """Returns the argument for a wallet's `eth_signTypedData_v4`."""
    types = {"EIP712Domain": dict.fromkeys(_DOMAIN, "string"), "UserDelegation": _FIELDS}
    message: dict[str, Any] = dict(
        zip(_FIELDS, (terms.user, terms.delegate, terms.scope, str(terms.expires), terms.nonce), strict=True)
    )
    if terms.limit:
        types["UserDelegation"] = {**_FIELDS, "amountLimit": "AmountLimit"}
        types["AmountLimit"] = {"max": "string", "currency": "string"}
        message["amountLimit"] = {"max": terms.limit[0], "currency": terms.limit[1]}
    return {
        "types": {
            struct: [{"name": name, "type": kind} for name, kind in fields.items()]
            for struct, fields in types.items()
        },
        "primaryType": "UserDelegation",
        "domain": _DOMAIN,
        "message": message,
    }


def sign(terms: Terms, wallet_key: bytes) -> dict[str, Any]:
    """Signs the terms, and returns the object that travels in a message's metadata."""
    from eth_account import Account

    data = typed_data(terms)
    signature = Account.sign_typed_data(wallet_key, full_message=data).signature
    return {"delegation": data["message"], "signature": "0x" + bytes(signature).hex()}


def address_of(wallet_key: bytes) -> str:
    from eth_account import Account

    return str(Account.from_key(wallet_key).address)


@lru_cache(maxsize=1024)
def checksummed(address: str) -> str:
    """Returns the EIP-55 form. Raises ValueError unless the address is in one case or its checksum fits."""
    with _importing:
        from eth_utils.address import to_checksum_address

    if not _ADDRESS.fullmatch(address):
        raise ValueError(f"the address {quoted(address)} is not 0x and 40 hex digits")
    proper = str(to_checksum_address(address))
    if address[2:] not in (proper[2:], proper[2:].lower(), proper[2:].upper()):
        raise ValueError(f"the address {address} has a wrong checksum")
    return proper


def _text(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    if not isinstance(value, str) or len(value) > MAX_TEXT or not is_unicode(value):
        raise _invalid(f"`{name}` must be text of at most {MAX_TEXT} characters")
    return value


def _seconds(value: Any) -> int:
    if isinstance(value, float) and value.is_integer():  # protobuf has doubles only
        value = int(value)
    if isinstance(value, str) and _SECONDS.fullmatch(value):
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**256:
        raise _invalid("`exp` must be Unix seconds")
    return value


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.DELEGATION_INVALID, f"the user delegation does not verify: {cause}")
