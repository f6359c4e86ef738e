"""`receipts verify` and `trace`, with the keys of a counterparty's did:web."""

import asyncio
import codecs
import json

import pytest

from a2a_proxy.crypto.did import document
from a2a_proxy.receipts import checking, known_keys, workers
from a2a_proxy.receipts.verifier import verify
from tests.cli.test_receipts import Side, records, run
from tests.directory.test_did_web import Host
from tests.receipts.trees import ALICE, World
from tests.support.names import did, identity

TRAVEL = "did:web:travel.example"
TRUE, OTHER = identity("travel", TRAVEL).kid, identity("stranger", TRAVEL).kid


def export_of_hotels(folder, travel=TRAVEL, calls=3):
    world = World(folder, travel=travel)
    for _ in range(calls):
        world.call("travel", "hotels")
    return world.export("hotels")[0]


@pytest.fixture
def export(tmp_path):
    return export_of_hotels(tmp_path)


def test_unchecked_signatures_are_counted_by_did(export):
    assert f"3 of them by {TRAVEL}: give its key with --key" in run("verify", export).stdout
    (verdict,) = records(run("verify", export, "--json"))
    assert verdict["proofs"] == {"verified": 3, "unchecked": 3}
    assert verdict["counterparties"] == [{"did": TRAVEL, "verified": 0, "mismatched": 0, "unchecked": 3}]


def test_a_key_is_given_pinned_or_in_a_saved_document(export, tmp_path):
    saved = tmp_path / "did.json"
    text = json.dumps(document(TRAVEL, identity("travel").key.public, "https://travel.example"), indent=1)
    saved.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())

    for options in ["--key", f" {TRUE} "], ["--key", saved], ["--signer", did("hotels"), "--signer", TRUE]:
        said = run("verify", export, *options).stdout
        assert f"6 signatures inside the receipts verified.\n3 of them by {TRAVEL}, with a key that" in said
        assert "unchecked" not in said


def test_a_signature_that_matches_no_given_key_fails_until_the_older_key_is_given_too(tmp_path):
    world = World(tmp_path, travel=TRAVEL, stranger=TRAVEL)
    for caller in "travel", "stranger", "travel":
        world.call(caller, "hotels")
    (export,) = world.export("hotels")

    said = run("verify", export, "--key", TRUE, code=1).stderr
    assert f"line 4: 1 of the 3 signatures of '{TRAVEL}', the first of them here, match no key that" in said
    (verdict,) = records(run("verify", export, "--key", TRUE, "--json", code=1))
    assert verdict["counterparties"] == [{"did": TRAVEL, "verified": 2, "mismatched": 1, "unchecked": 0}]
    assert "6 signatures" in run("verify", export, "--key", TRUE, "--key", OTHER).stdout


def test_a_given_key_binds_the_signer_of_the_export_too(tmp_path):
    world = World(tmp_path, travel=TRAVEL)
    world.call("travel", "hotels")
    (export,) = world.export("travel")

    assert "as the export states it" not in run("verify", export, "--key", TRUE).stdout
    for command in "verify", "trace":
        assert "which is no key that was given" in run(command, export, "--key", OTHER, code=1).stderr


def test_trace_proves_calls_and_users_with_a_given_key(tmp_path):
    world = World(tmp_path, travel=TRAVEL)
    world.call("travel", "hotels", world.sign_in(ALICE, "travel"))
    (export,) = world.export("hotels")

    assert "1 proved" in run("trace", export, "--key", TRUE).stdout
    assert "matches no key that was given" in run("trace", export, "--key", OTHER, code=1).stdout


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (TRAVEL, "without a key"),
        (TRUE[:-3], "not an Ed25519 key"),
        (did("travel"), "always checked"),
        ("did:web:a/b#z", "not a well-formed did:web"),
        ("nothing.json", "cannot be read"),
        (__file__, "is not JSON"),
    ],
)
def test_a_bad_key_is_bad_usage(export, typed, cause):
    assert cause in run("verify", export, "--key", typed, code=2).stderr


@pytest.fixture
async def host(tmp_path, start, tls):
    host = await start(Host(tls, "travel"))
    host.export, host.side = export_of_hotels(tmp_path, host.did), Side(tmp_path, "auditor", 9)
    host.side.config.write_text(json.dumps(json.loads(host.side.config.read_text()) | host.config))
    return host


async def resolving(host, *options, **expected):
    return await asyncio.to_thread(host.side.run, "verify", host.export, "--resolve", *options, **expected)


async def test_a_did_is_resolved_once_and_only_when_asked(host):
    await asyncio.to_thread(host.side.run, "verify", host.export)
    assert host.seen == []

    assert f"3 of them by {host.did}, with a key in its DID document" in (await resolving(host)).stdout
    assert len(host.seen) == 1


async def test_a_key_that_its_document_has_lost_fails_unless_it_is_given(host):
    host.publish("next")

    assert "match no key in its DID document" in (await resolving(host, code=1)).stderr
    assert "unchecked" not in (await resolving(host, "--key", identity("travel", host.did).kid)).stdout


async def test_a_private_address_is_not_asked_unless_the_config_allows_it(host):
    said = (await asyncio.to_thread(run, "verify", host.export, "--resolve")).stdout

    assert "3 signatures of other parties' did:web keys went unchecked" in said
    assert "network.allow" in said
    assert host.seen == []


def test_lookups_are_bounded_in_number_and_time(monkeypatch):
    asked = []

    def lookup(dids):
        asked.extend(dids)
        return dict.fromkeys(dids, "it is down")

    dids = [f"did:web:{number}.example" for number in range(1000)]
    keys = known_keys.KnownKeys(lookup=lookup)
    keys.look_up(dids[:10]), keys.look_up(dids), keys.look_up(dids)
    assert asked == dids[: known_keys.MAX_LOOKUPS]
    assert keys.why_unknown(dids[0]) == "it is down"
    assert "stops after" in keys.why_unknown(dids[-1])

    asked.clear()
    monkeypatch.setattr(known_keys, "monotonic", iter([0, known_keys.SECONDS]).__next__)
    known_keys.KnownKeys(lookup=lookup).look_up(dids)
    assert asked == dids[: known_keys.AT_ONCE]


def test_a_did_is_resolved_once_though_workers_hold_batches_without_its_key(export, monkeypatch):
    asked = []
    keys = known_keys.KnownKeys(
        lookup=lambda dids: asked.extend(dids) or {TRAVEL: [identity("travel").key.public]}
    )
    for module, name, value in (
        (checking, "BATCH_BYTES", 1),
        (checking, "ALONE", 0),
        (workers, "cores", lambda: 2),
    ):
        monkeypatch.setattr(module, name, value)

    with export.open("rb") as file:
        assert verify(file, tally=checking.Tally(keys)).proofs == {True: 6}
    assert asked == [TRAVEL]
