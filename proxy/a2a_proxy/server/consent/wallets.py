"""Asks the browser's wallet for signatures on the consent page, and verifies them.

A form that needs a signature is posted twice by `wallet.js`: first with an address, for the request to
make of the wallet, and then with the signature too. Both times the proxy writes what is signed.
"""

import asyncio
import json
import logging
import time

from a2a_proxy.consent.grants import StoredGrant
from a2a_proxy.crypto import delegation, wallet_sign_in
from a2a_proxy.pipeline.offload import offload_signature
from a2a_proxy.server.consent.visit import PageError, Visit
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.traffic import Reply, json_reply

SIGNING_SECONDS = 600


async def address(visit: Visit) -> str:
    if not (written := visit.form.get("address")):
        raise PageError(400, "This needs a wallet", "Use a browser that has one, with JavaScript on.")
    try:
        return await asyncio.to_thread(delegation.checksummed, written)  # Its first use imports for a while.
    except ValueError:
        raise PageError(400, "That did not work", "The wallet gave no valid address.") from None


def asked_at(visit: Visit) -> int:
    """Returns the time in what is signed, which is that of the form's first posting."""
    now, written = int(time.time()), visit.form.get("at", "")
    if "signature" not in visit.form:
        return now
    if not (written.isdecimal() and len(written) < 12 and abs(now - int(written)) <= SIGNING_SECONDS):
        raise PageError(400, "The signature came too late", "Nothing was changed. Go back and sign again.")
    return int(written)


async def sign_in(visit: Visit) -> Reply:
    """A grant's signature signs nobody in, since a caller may ask a user for one and so has it too."""
    if not (agent := next((each for each in visit.agents if each.users.wallets), None)):
        raise PageError.not_found()
    user, at = await address(visit), asked_at(visit)
    nonce = visit.secret(agent, f"wallet {at}")[:16].hex()
    message = wallet_sign_in.message(visit.url, user, nonce, at, at + SIGNING_SECONDS)
    if not (signature := visit.form.get("signature")):
        return _ask_wallet(at, "personal_sign", "0x" + message.encode().hex(), user)
    if await offload_signature(delegation.signer_of_text, message, signature) != user:
        raise PageError(403, "You are not signed in", f"The signature is not that of {user}.")
    visit.sign_in(agent, user, f"{user[:6]}\u2026{user[-4:]}")
    logs.log(logging.INFO, "consent", action="signed in", user=user)
    return visit.redirect(visit.next)


def ask_to_sign(grant: StoredGrant, at: int) -> Reply:
    return _ask_wallet(
        at, "eth_signTypedData_v4", grant.user, json.dumps(delegation.typed_data(_terms(grant)))
    )


async def verify(grant: StoredGrant, signature: str) -> None:
    """Raises DELEGATION_INVALID unless the grant's user signed its terms."""
    await offload_signature(delegation.recover, _terms(grant), signature)


def _terms(stored: StoredGrant) -> delegation.Terms:
    limit = stored.grant.limit
    amount = (limit.amount, limit.currency) if limit else None
    return delegation.Terms(stored.user, stored.caller, stored.scope, stored.expires, stored.nonce, amount)


def _ask_wallet(at: int, method: str, *params: str) -> Reply:
    return json_reply(json.dumps({"at": at, "request": {"method": method, "params": params}}).encode())
