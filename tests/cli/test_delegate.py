import json
import time

import pytest
from eth_account import Account

from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.encoding import unb64
from tests.config.command import run
from tests.config.folder import DID, SEED, WALLET

USER = Account.from_key(SEED).address


def grant(envelope):
    return delegation.recover(*delegation.read(envelope, DID, time.time()))


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wallet.key").write_text(f"0x{SEED}\n", encoding="utf-8-sig", newline="\r\n")


def test_a_key_file_signs_a_header_value():
    before = int(time.time())
    options = ["--scope", "a b", "--scope", "c", "--limit", "3.00 usd", "--for", "2d", "--nonce", "n1"]
    result = run("delegate", DID, *options, "--key-file", "wallet.key", "--header")
    signed = grant(json.loads(unb64(result.stdout.strip())))
    assert (signed.user, signed.scope, str(signed.limit), signed.nonce) == (USER, "a b c", "3.00 USD", "n1")
    assert before <= signed.expires - 2 * 86400 <= time.time()


def test_a_wallet_signs_the_typed_data(tmp_path):
    printed = run("delegate", DID, "--scope", "*", "--user", USER.lower()).stdout
    (tmp_path / "terms.json").write_text(printed, encoding="utf-16")  # as PowerShell redirects

    def assemble(key):
        signature = Account.sign_typed_data(key, full_message=json.loads(printed)).signature.to_0x_hex()
        return run("delegate", "--typed-data", "terms.json", "--signature", signature)

    assert grant(json.loads(assemble(SEED).stdout)).user == USER
    wrong = assemble("11" * 32)
    assert (wrong.exit_code, wrong.stdout) == (1, "") and "did not sign it" in wrong.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --user or --key-file"),
        (["--user", USER, "--header"], "needs a signature"),
        (["--user", SEED], "--user: expected"),
        (["--user", WALLET.replace("aA", "Aa")], "wrong checksum"),
        (["--user", WALLET, "--key-file", "wallet.key"], f"is that of {USER}"),
        (["--key-file", SEED], "no such file"),
        (["--user", USER, "--limit", "1e9 USD"], "--limit: "),
        (["--user", USER, "--limit", ""], "--limit: "),
        (["--user", USER, "--for", "60"], "--for: "),
        (["--user", USER, "--scope", "a,b"], "--scope: "),
        (["--typed-data", "wallet.key", "--signature", "0x"], "no other option"),
    ],
)
def test_bad_usage(options, message):
    result = run("delegate", DID, "--scope", "a", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr and SEED not in result.stderr


@pytest.mark.parametrize("digits", ["00" * 32, "ff" * 32, "words"])
def test_what_is_not_a_wallet_key(tmp_path, digits):
    (tmp_path / "wallet.key").write_text(digits)
    result = run("delegate", DID, "--scope", "a", "--key-file", "wallet.key")
    assert result.exit_code == 2 and "--key-file: expected a wallet's private key" in result.stderr
