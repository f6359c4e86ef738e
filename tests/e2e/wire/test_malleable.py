"""No weak key, and no second spelling of a signature, gives a second admission or a second budget."""

import json
import time

import pytest

from a2a_proxy.crypto import did, envelope
from a2a_proxy.crypto.encoding import b64, unb64
from tests.support.caller import ENVELOPE
from tests.support.wallet import Wallet

ED25519_ORDER = 2**252 + 27742317777372353535851937790883648493
SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
FIELD = 2**255 - 19
# The y of each point of order 1, 2, 4 and 8, and the second spellings of 0 and 1.
ORDER_8 = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
SMALL_ORDER = [1, FIELD - 1, 0, ORDER_8, FIELD - ORDER_8, FIELD, FIELD + 1]


def little(number):
    return number.to_bytes(32, "little")


def with_larger_s(signature):
    return signature[:32] + little(int.from_bytes(signature[32:], "little") + ED25519_ORDER)


async def test_a_small_order_key_signs_nothing(stubbed):
    """Under such a key, R = 1 and S = 0 satisfies the equation for at least one message in eight."""
    scene, signature, refusals = await stubbed(outbound=False), little(1) + little(0), set()

    for y in SMALL_ORDER:
        caller = scene.caller(did=did.from_key(little(y)))
        unsigned = scene.caller(sign=())
        for _ in range(12):
            request = caller.request()
            request.headers["Trust-Proof"] = (
                f"{request.headers['Trust-Proof'].rpartition('.')[0]}.{b64(signature)}"
            )
            forged = envelope.Envelope(caller.did, signature.hex(), time.time() * 1000 // 1, "m1")
            enveloped = unsigned.request(messageId="m1", metadata={envelope.KEY: envelope.to_json(forged)})
            refusals |= {(await each.send()).refusal for each in (request, enveloped)}

    assert refusals == {"SIGNATURE_INVALID"}


async def test_a_proof_is_admitted_once_in_any_spelling(stubbed):
    scene = await stubbed(outbound=False)
    request = scene.caller().request()
    token = request.headers["Trust-Proof"]
    signed, _, signature = token.rpartition(".")
    assert (await request.send()).status == 200

    for spelling in [
        f"{signed}.{b64(with_larger_s(unb64(signature)))}",
        token + "==",
        token[:-1] + chr(ord(token[-1]) + 1),  # the last letter has four bits to spare
        f"{signed}.{signature[:9]} {signature[9:]}",
        f"{token},{token}",
    ]:
        request.headers["Trust-Proof"] = spelling
        assert (await request.send()).refusal == "SIGNATURE_INVALID"
    assert len(scene.agent.seen) == 1


async def test_an_envelope_is_admitted_once_in_any_spelling(stubbed):
    scene = await stubbed(outbound=False)
    request = scene.caller(sign=ENVELOPE).request()
    body = request.body.decode()
    sent = json.loads(body)["params"]["message"]["metadata"][envelope.KEY]
    signature, timestamp = sent["signature"], str(sent["timestamp"])
    assert (await request.send()).status == 200

    for old, new, refusal in [
        (signature, signature.upper(), "REPLAYED"),
        (timestamp, timestamp + ".0", "REPLAYED"),
        (timestamp, timestamp + "0e-1", "REPLAYED"),
        (timestamp, timestamp + ".00000001", "REPLAYED"),  # the same double
        ("hello", r"\u0068ello", "REPLAYED"),
        ('"id": 1', '"id": 2', "REPLAYED"),
        (signature, with_larger_s(bytes.fromhex(signature)).hex(), "SIGNATURE_INVALID"),
        ("did:key:z", "did:key:z1", "DID_RESOLUTION_FAILED"),
    ]:
        assert old in body
        request.body = body.replace(old, new).encode()
        assert (await request.send()).refusal == refusal, new
    assert len(scene.agent.seen) == 1


@pytest.mark.parametrize("revoked", [False, True])
async def test_a_grant_has_one_budget_and_one_revocation_in_any_spelling(stubbed, revoked):
    skills = {"book": {"delegation": {"scope": "booking", "price": "1.00 USD"}}}
    scene, wallet = await stubbed(hotels={"skills": skills}, outbound=False), Wallet()
    alice = scene.caller()
    grant = wallet.delegate(alice.did, limit="1.00 USD")
    terms, signature = grant["delegation"], grant["signature"]
    s, v = int(signature[66:130], 16), int(signature[130:], 16)
    assert (await alice.send(skill="book", delegation=grant)).refusal is None
    if revoked:
        await scene.inbound.admin("/api/revocations", "POST", json={"user": wallet.address.lower()})
    same = "DELEGATION_REVOKED" if revoked else "SPEND_LIMIT_EXCEEDED"

    for change, refusal in [
        ({"signature": "0x" + signature[2:].upper()}, same),
        ({"signature": f"{signature[:130]}{v - 27:02x}"}, same),
        ({"delegation": terms | {"userAddress": wallet.address.lower()}}, same),
        ({"delegation": terms | {"userAddress": "0x" + wallet.address[2:].upper()}}, same),
        ({"delegation": terms | {"exp": float(terms["exp"])}}, same),
        ({"delegation": terms | {"exp": "00" + terms["exp"], "more": 1}}, same),
        ({"signature": f"{signature[:66]}{SECP256K1_ORDER - s:064x}{55 - v:02x}"}, "DELEGATION_INVALID"),
        ({"signature": f"{signature[:130]}{v + 10:02x}"}, "DELEGATION_INVALID"),
        ({"signature": "0x" + "0" * 128 + "1b"}, "DELEGATION_INVALID"),
        ({"signature": "0x" + "f" * 64 + signature[66:]}, "DELEGATION_INVALID"),
        ({"delegation": terms | {"amountLimit": None}}, "DELEGATION_INVALID"),
    ]:
        assert (await alice.send(skill="book", delegation=grant | change)).refusal == refusal, change
    assert len(scene.agent.seen) == 1
