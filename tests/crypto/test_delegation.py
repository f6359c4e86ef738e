import json
import subprocess
import sys
from dataclasses import replace

import pytest
from eth_account import Account
from eth_account.messages import encode_defunct, encode_typed_data
from eth_keys.backends import is_coincurve_available
from eth_keys.constants import SECPK1_Gx
from eth_utils import keccak

from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.delegation import Grant, Terms
from a2a_proxy.crypto.money import Money, decimal
from a2a_proxy.wire.refusal import Reason, Refusal
from tests.crypto.vectors import JUNK, each, load

VECTORS = load("user-delegation")
WALLET = bytes([7]) * 32
TERMS = Terms(Account.from_key(WALLET).address, "did:web:a.example", "book", 2000, "n", ("10.00", "USD"))
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@pytest.fixture(params=["CoinCurveECCBackend", "NativeECCBackend"])
def each_backend(request, monkeypatch):
    """eth-keys uses the second where coincurve is not installed, as on Python 3.14."""
    if request.param == "CoinCurveECCBackend" and not is_coincurve_available():
        pytest.skip("coincurve is not installed")
    monkeypatch.setenv("ECC_BACKEND_CLASS", f"eth_keys.backends.{request.param}")


def check(sent, caller=TERMS.delegate, now=1000):
    return delegation.recover(*delegation.read(sent, caller, now))


@each(VECTORS["cases"])
def test_verdicts(case, each_backend):
    sent, reference = json.loads(case["envelopeWire"]), case["reference"]
    arguments = sent, case["expectedAgentDid"], case["verifyAtMs"] / 1000
    if reference["valid"] and not case.get("referenceIsLax"):
        assert check(*arguments).user == case["walletAddress"]
        terms, _ = delegation.read(*arguments)
        signed = delegation.sign(terms, bytes.fromhex(case["walletKey"][2:]))
        assert signed["signature"] == case["signatureAsSigned"]
        return
    reason = Reason.DELEGATION_EXPIRED if reference.get("expired") else Reason.DELEGATION_INVALID
    with pytest.raises(Refusal, match=reason):
        check(*arguments)


@each(VECTORS["scopeCases"])
def test_scopes(case):
    assert Grant("user", "n", case["granted"], 0, None).covers(case["required"]) == case["reference"]


@each([case for case in VECTORS["amountCases"] if case["limit"]])  # with no limit, we refuse any price
def test_amounts(case):
    limit = Money.of(case["limit"]["max"], case["limit"]["currency"])
    try:
        price = Money.of(case["amount"], case["currency"])
    except ValueError:
        price = None
    fits = price is not None and price.currency == limit.currency and price.units <= limit.units
    assert fits == case["reference"]["valid"]
    if "exceedsBy" in case["reference"]:
        assert decimal(price.units - limit.units) == case["reference"]["exceedsBy"]


def test_text_that_looks_like_hex_is_signed_as_text():
    def hashed(nonce):
        data = delegation.typed_data(replace(TERMS, nonce=nonce, limit=None))
        return encode_typed_data(full_message=data).body

    layout = b"UserDelegation(address userAddress,string delegateDid,string scope,uint256 exp,string nonce)"
    head = keccak(layout) + int(TERMS.user, 16).to_bytes(32) + keccak(text=TERMS.delegate) + keccak(b"book")
    for nonce in "0x61", "a", "97", "":
        assert hashed(nonce) == keccak(head + TERMS.expires.to_bytes(32) + keccak(nonce.encode()))


def test_a_respelt_delegation_is_the_same_grant():
    sent = delegation.sign(TERMS, WALLET)
    signature, grant = sent["signature"], check(sent)
    assert delegation.known(TERMS, signature) == grant
    assert delegation.known(replace(TERMS, scope="*"), signature) is None
    for respelt in "0x" + signature[2:].upper(), f"{signature[:-2]}{int(signature[-2:], 16) - 27:02x}":
        assert check(sent | {"signature": respelt}) == grant
    for fields in {"userAddress": "0x" + TERMS.user[2:].upper()}, {"exp": "02000"}, {"exp": 2000.0}:
        assert check(sent | {"delegation": sent["delegation"] | fields}) == grant


def test_malleable_and_impossible_signatures_are_refused():
    sent = delegation.sign(TERMS, WALLET)
    r, s, v = (int(sent["signature"][start : start + 64], 16) for start in (2, 66, 130))
    for forged in (r, ORDER - s, 55 - v), (r, s, v + 10), (0, s, v), (r, 0, v), (ORDER, s, v), (5, s, v):
        with pytest.raises(Refusal, match="DELEGATION_INVALID"):
            check(sent | {"signature": "0x{:064x}{:064x}{:02x}".format(*forged)})


@pytest.mark.parametrize("field", ["userAddress", "delegateDid", "scope", "exp", "nonce", "amountLimit"])
def test_junk_in_any_field_is_refused(field):
    sent = delegation.sign(TERMS, WALLET)
    for junk in [*JUNK, "9" * 78, "x" * 2000]:
        with pytest.raises(Refusal):
            check(sent | {"delegation": sent["delegation"] | {field: junk}})


@pytest.mark.parametrize(
    "amount",
    [
        "",
        "-1",
        "+1",
        "1e3",
        "NaN",
        "Infinity",
        "0x10",
        "1_000",
        "1,00",
        " 1",
        "1\n",
        ".5",
        "1.",
        "\u0661",
        "9" * 25,
    ],
)
def test_a_hostile_amount_is_refused_though_the_user_signed_it(amount):
    with pytest.raises(Refusal, match="plain decimal"):
        check(delegation.sign(replace(TERMS, limit=(amount, "USD")), WALLET))


def test_money_is_exact():
    assert Money.parse("0.1 usd").units + Money.parse(" 0.2  USD").units == Money.parse("0.30 USD").units
    for amount in "0.00", "25.00", "0.50", "0.000000000000000001", "9" * 24 + "." + "9" * 18:
        assert decimal(Money.of(amount, "USD").units) == amount
    for text in "1", "1 2 USD", "1 $", "0." + "0" * 18 + "1 USD":
        with pytest.raises(ValueError):
            Money.parse(text)


def test_the_recursion_limit_stays_low_whoever_imports_the_wallet_library_first():
    """Deep JSON would otherwise overflow the C stack. A plugin may import that library."""
    script = "import sys, py_ecc, a2a_proxy.crypto.delegation; print(sys.getrecursionlimit())"
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 5000


@pytest.mark.parametrize(
    ("r", "s"),
    [(0, 1), (1, 0), (5, 1), (ORDER, 1), (ORDER + 2, 1), (2**256 - 1, 1), (1, ORDER), (1, ORDER + 1)],
)
def test_numbers_that_are_no_signature_have_no_signer(r, s, each_backend):
    assert delegation.signer_of_text("hello", f"0x{r:064x}{s:064x}1b") is None


def test_the_point_at_infinity_is_nobodys_key(each_backend):
    """With the generator as its point and the hash as its s, a signature recovers to that point."""
    message = encode_defunct(text="hello")
    hashed = keccak(b"\x19" + message.version + message.header + message.body)
    assert delegation.signer_of_text("hello", f"0x{SECPK1_Gx:064x}{hashed.hex()}1b") is None
