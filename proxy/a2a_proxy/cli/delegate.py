"""`a2a-proxy delegate`"""

import json
import re
import secrets
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from a2a_proxy.cli.common import fail
from a2a_proxy.cli.options import blame, wallet_address
from a2a_proxy.wire.refusal import Refusal

_LASTS = "1h"


def command(
    did: Annotated[str | None, typer.Argument(help="The DID of the agent that may act for the user.")] = None,
    scope: Annotated[
        list[str] | None, typer.Option(help="A scope to grant, or '*' for all. May be repeated.")
    ] = None,
    limit: Annotated[str | None, typer.Option(help="The total spending limit, such as '75.00 USD'.")] = None,
    lasts: Annotated[
        str | None, typer.Option("--for", help=f"How long the delegation lasts.  [default: {_LASTS}]")
    ] = None,
    nonce: Annotated[str | None, typer.Option(help="An id for the grant.  [default: random]")] = None,
    user: Annotated[str | None, typer.Option(help="The address of the wallet that will sign.")] = None,
    key_file: Annotated[Path | None, typer.Option(help="Sign with this wallet key, in hex.")] = None,
    typed_data: Annotated[Path | None, typer.Option(help="The typed data that a wallet signed.")] = None,
    signature: Annotated[str | None, typer.Option(help="That wallet's signature.")] = None,
    header: Annotated[bool, typer.Option("--header", help="Print a value for Trust-Delegation.")] = False,
) -> None:
    """Create a delegation, by which a user lets an agent act for them.

    \b
    With a wallet, print the typed data for eth_signTypedData_v4, then add the signature:
      a2a-proxy delegate DID --scope hotel-booking --user 0x... > terms.json
      a2a-proxy delegate --typed-data terms.json --signature 0x...

    \b
    With a key file:
      a2a-proxy delegate DID --scope hotel-booking --key-file wallet.key
    """
    from a2a_proxy.crypto import delegation
    from a2a_proxy.crypto.encoding import b64

    if typed_data or signature:
        if not (typed_data and signature) or any((did, scope, limit, lasts, nonce, user, key_file)):
            fail("--typed-data and --signature go together, and take no other option but --header.", 2)
        envelope = {"delegation": _signed_message(typed_data), "signature": signature.strip()}
    elif not (did and scope and (user or key_file)):
        fail("Give a DID, a --scope, and either --user or --key-file. See `a2a-proxy delegate --help`.", 2)
    else:
        wallet_key = _wallet_key(key_file) if key_file else None
        terms = delegation.Terms(_user(user, wallet_key), *_terms(did, scope, lasts, nonce, limit))
        if not wallet_key:
            if header:
                fail("--header needs a signature: give --key-file, or --typed-data and --signature.", 2)
            typer.echo(json.dumps(delegation.typed_data(terms), indent=2))
            return
        envelope = delegation.sign(terms, wallet_key)
    _verify(envelope)
    compact = json.dumps(envelope, separators=(",", ":"))
    typer.echo(b64(compact.encode()) if header else json.dumps(envelope, indent=2))


def _terms(
    did: str, scopes: list[str], lasts: str | None, nonce: str | None, limit: str | None
) -> tuple[str, str, int, str, tuple[str, str] | None]:
    from a2a_proxy.config import parse
    from a2a_proxy.crypto.money import Money

    with blame("DID"):
        did = parse.did(did.strip())
    with blame("--scope"):
        words = " ".join(scopes).split()
        if "*" in words and len(words) > 1:
            raise ValueError("* stands alone")
        if any("," in word for word in words):
            raise ValueError("separate scopes with spaces, or repeat the option")
        scope = _text(" ".join(words))
    with blame("--for"):
        expires = int(time.time() + parse.period((lasts or _LASTS).strip()))
    with blame("--nonce"):
        nonce = secrets.token_hex(16) if nonce is None else _text(nonce)
    with blame("--limit"):
        money = None if limit is None else Money.parse(limit)
    return did, scope, expires, nonce, (money.amount, money.currency) if money else None


def _text(text: str) -> str:
    from a2a_proxy.crypto.delegation import MAX_TEXT

    if not (0 < len(text) <= MAX_TEXT and text.isprintable()):
        raise ValueError(f"expected 1 to {MAX_TEXT} printable characters")
    return text


def _user(user: str | None, wallet_key: bytes | None) -> str:
    from a2a_proxy.crypto.delegation import address_of

    own = address_of(wallet_key) if wallet_key else None
    named = wallet_address(user or own or "")
    if own and own != named:
        fail(f"--user: the key file is that of {own}", 2)
    return named


def _wallet_key(path: Path) -> bytes:
    from eth_keys.constants import SECPK1_N

    from a2a_proxy.config.files import Folder

    with blame("--key-file"):
        digits = Folder().token(str(path)).text.lower().removeprefix("0x")
        if not re.fullmatch(r"[0-9a-f]{64}", digits) or not 0 < int(digits, 16) < SECPK1_N:
            raise ValueError("expected a wallet's private key, as 64 hex digits")
    return bytes.fromhex(digits)


def _signed_message(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())["message"])
    except OSError as error:
        fail(f"--typed-data: {path} cannot be read: {error.strerror}", 2)
    except (ValueError, TypeError, KeyError, RecursionError):
        fail(f"--typed-data: {path} is not what `a2a-proxy delegate DID --user ADDRESS` printed", 2)


def _verify(envelope: dict[str, Any]) -> None:
    """As a proxy will, so that a wrong signature shows now."""
    from a2a_proxy.crypto import delegation

    try:
        delegation.recover(*delegation.read(envelope, envelope["delegation"].get("delegateDid"), time.time()))
    except Refusal as refusal:
        fail(str(refusal))
