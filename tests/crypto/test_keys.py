import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, x25519

from a2a_proxy.crypto.keys import Key, verifies

SEED = bytes(range(200, 232))
KEY = Key(SEED)
ORDER = 2**252 + 27742317777372353535851937790883648493
NEUTRAL = (1).to_bytes(32, "little")
SMALL_ORDER = [y.to_bytes(32, "little") for y in (0, 1, 2**255 - 20, 2**255 - 19, 2**255 - 18, 2**255)]


def pem(key, encryption=None):
    encryption = encryption or serialization.NoEncryption()
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    ).decode()


PRIVATE = ed25519.Ed25519PrivateKey.from_private_bytes(SEED)


@pytest.mark.parametrize(
    "text", [SEED.hex(), f" 0X{SEED.hex().upper()}\n", pem(PRIVATE)], ids=["hex", "0X", "pem"]
)
def test_a_key_reads_the_same_however_it_was_saved(text):
    for saved in text, "\ufeff" + text.replace("\n", "\r\n"):
        assert Key.parse(saved).public == PRIVATE.public_key().public_bytes_raw()


def test_what_is_no_key_is_refused_without_being_quoted():
    other_curve = pem(x25519.X25519PrivateKey.generate())
    encrypted = pem(PRIVATE, serialization.BestAvailableEncryption(b"secret"))
    unknown_algorithm = pem(PRIVATE).replace("K2Vw", "K2V/")
    for text in "", SEED.hex()[2:], SEED.hex() * 2, other_curve, encrypted, unknown_algorithm, "-----BEGIN":
        with pytest.raises(ValueError, match=r"^expected an Ed25519 private key.*makes one\)$"):
            Key.parse(text)


@pytest.mark.parametrize("public", SMALL_ORDER, ids=bytes.hex)
def test_a_small_order_key_signs_nothing(public):
    # A verifier without the check accepts this signature of at least one message in four.
    assert not any(verifies([public], bytes([n]), NEUTRAL + bytes(32)) for n in range(64))


def test_a_signature_has_one_form():
    signature = KEY.sign(b"message")
    assert verifies([SMALL_ORDER[0], KEY.public], b"message", signature)
    unreduced = (int.from_bytes(signature[32:], "little") + ORDER).to_bytes(32, "little")
    assert not verifies([KEY.public], b"message", signature[:32] + unreduced)
    assert not verifies([KEY.public], b"essage", signature + b"m")
    assert not verifies([], b"message", signature)


def test_derived_secrets_differ_by_key_and_purpose():
    assert len({KEY.derive("a"), Key(SEED).derive("a"), KEY.derive("b"), Key(bytes(32)).derive("a")}) == 3
