import asyncio
import codecs
import io
import json
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from a2a_proxy.crypto import envelope, proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines as format
from a2a_proxy.receipts import manifest, reading
from a2a_proxy.receipts.export import chain_line
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.receipts.recorder import ChainWriter, Recorder
from a2a_proxy.receipts.verifier import verify
from a2a_proxy.store.connect import open_store
from tests.receipts.sample import (
    HOTELS,
    MONTH,
    STRANGER,
    TRAVEL,
    exchange,
    exported,
    file_of,
    identity,
    plain,
    prune,
    record,
    verified,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """A header, three chains of a checkpoint and three receipts each, and a manifest. One was pruned."""

    async def make():
        store = open_store(f"sqlite:///{tmp_path_factory.mktemp('store')}/a.db", "a2a")
        recorder = Recorder(store)
        await record(recorder, [plain(task="é")] * 5, lane="refused")
        await record(recorder, [exchange()[0] for _ in range(3)], TRAVEL)
        await record(recorder, [exchange()[1] for _ in range(3)])
        await prune(store, MONTH, 30)
        lines = await exported(store, [HOTELS, TRAVEL])
        await store.close()
        return lines

    return asyncio.run(make())


def broken(lines, *args):
    with pytest.raises(Broken) as raised:
        verified(lines, *args)
    return raised.value


def test_an_honest_export_says_who_signed(export):
    report = verified(export, [HOTELS.did, TRAVEL.did])
    assert (len(export), report.count, report.proofs) == (14, 9, {True: 12})
    assert {signer.did for signer in report.signers} == {HOTELS.did, TRAVEL.did}


@seeded
@given(st.data())
def test_any_edit_fails_at_its_line(export, data):
    index = data.draw(st.sampled_from(range(len(export))))
    line = export[index]
    start = data.draw(st.sampled_from(range(len(line))))
    new = data.draw(st.sampled_from([b"", b" ", b"0", b"1", b"A", b'"', b"-"]) | st.binary(max_size=2))
    edited = line[:start] + new + line[start + data.draw(st.integers(0, 2)) :]
    assume(edited.strip() != line and b"\n" not in new)
    assert broken([*export[:index], edited, *export[index + 1 :]]).line == index + 1


def test_any_value_in_any_field_fails_at_its_line(export):
    for index, line in enumerate(export):
        for name in json.loads(line):
            for value in None, True, 1.5, -1, "\x1b[2J", [[]], {"a": 1}:
                edited = format.dumps(json.loads(line) | {name: value})
                error = broken([*export[:index], edited, *export[index + 1 :]])
                assert error.line == index + 1
                assert error.cause.isprintable()


def test_every_gap_fails_where_it_is(export):
    for start in range(len(export)):
        for end in range(start + 1, len(export) + 1):
            error = broken(export[:start] + export[end:])
            assert error.line == start + 1 or end > start + 1


async def test_every_broken_place_is_reported(store):
    await record(Recorder(store), [plain(task=f"task-{seq}") for seq in range(1, 21)])
    header, chain, *receipts, last = await exported(store)
    by_seq = dict(zip(range(20, 0, -1), receipts, strict=True))
    for lost in 18, 17, 16, 13, 1:
        del by_seq[lost]
    by_seq[10] = by_seq[10].replace(b"task-10", b"task-99")
    by_seq[7] += b"\n" + b"junk"
    by_seq[4] += b"\n" + by_seq[4]

    error = broken([header, chain, *by_seq.values(), last])

    expected = [
        (5, r"receipt 18 .* not receipt 15 .* a gap of 3$"),
        (7, r"receipt 13 .* not receipt 12 .* a gap of 1$"),
        (9, "receipt 10 .* was changed"),
        (13, "not JSON"),
        (17, "receipt 3 .* not receipt 4 .* moved$"),
        (20, "receipt 1 .* is missing"),
    ]
    for problem, (line, cause) in zip([error, *error.further], expected, strict=True):
        assert problem.line == line
        assert re.search(cause, problem.cause)
        assert f"line {line}: {problem.cause}" in str(error).splitlines()


def test_a_broken_chain_hides_nothing_of_the_next(export):
    error = broken(export[:1] + export[2:7] + export[8:11] + export[12:])
    assert [each.line for each in (error, *error.further)] == [2, 7, 10, 5]


def test_every_swap_and_duplicate_fails(export):
    for one in range(len(export)):
        for other in range(len(export)):
            broken([*export[:other], export[one], *export[other:]])
            if one < other:
                swapped = list(export)
                swapped[one], swapped[other] = export[other], export[one]
                assert one < broken(swapped).line <= other + 1


@seeded
@given(st.data())
def test_a_file_cut_anywhere_fails(export, data):
    whole = b"\n".join(export)
    with pytest.raises(Broken, match=r"cut|empty"):
        verify(io.BytesIO(whole[: data.draw(st.integers(0, len(whole) - 1))]))


def test_a_whole_chain_cannot_be_removed_or_moved(export):
    for lines in export[:5] + export[9:], export[:5] + export[9:13] + export[5:9] + export[13:]:
        error = broken(lines)
        assert error.line == 6
        assert json.loads(export[5])["chain"] in error.cause


def test_a_signature_cannot_be_dropped_from_the_manifest(export):
    last = json.loads(export[-1])
    last["signatures"].pop()
    assert "not those that `signers` lists" in broken([*export[:-1], format.dumps(last)]).cause


def test_a_stranger_cannot_vouch_for_a_shortened_export(export):
    shorter = manifest.Manifest.model_validate_json(export[-1])
    del shorter.chains[0]
    forged = [export[0], *export[5:-1], manifest.MANIFEST.sign(shorter, [STRANGER])]
    assert "signed no chain" in broken(forged).cause
    assert "no --signer names" in broken(forged, [HOTELS.did, TRAVEL.did]).cause


def test_every_chain_needs_a_named_signer(export):
    assert TRAVEL.did in broken(export, [HOTELS.did]).cause


def test_what_an_editor_adds_changes_nothing(export):
    assert verify(io.BytesIO(codecs.BOM_UTF8 + b" \r\n".join(export) + b"\r\n\r\n")).count == 9
    assert verify(io.BytesIO(b"\n".join(export))).count == 9


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello\n", "not JSON"),
        (b"[]\n", "not a JSON object"),
        (b'{"type":"export","v":%b}\n' % (b"[" * 1020 + b"]" * 1020), "not JSON"),
        (b'{"type":"export","v":2}\n', "version 2"),
        ('{"type":"export","v":1}'.encode("utf-16"), "UTF-16"),
        (b"x" * (reading.MAX_LINE + 1), "longer than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_export_names_the_cause(content, cause):
    with pytest.raises(Broken, match=f"line 1: .*{cause}"):
        verify(io.BytesIO(content))


async def test_a_replaced_key_leaves_old_chains_verifiable(store):
    await record(Recorder(store), [plain()], STRANGER)
    assert verified(await exported(store), [STRANGER.did, HOTELS.did]).count == 1
    await record(Recorder(store), [plain()])
    assert verified(await exported(store)).count == 2


async def test_a_did_web_is_pinned_by_its_key(store):
    web, impostor = (identity(number, "did:web:hotels.example.com") for number in (2, 3))
    await record(Recorder(store), [exchange(identity(1, "did:web:travel.example.com"), web)[1]], web)
    lines = await exported(store, [web])
    for name in web.did, web.kid, web.key.did:
        assert verified(lines, [name]).proofs == {True: 1, False: 1}
    assert web.kid in broken(lines, [impostor.kid]).cause


async def test_nobody_signs_for_another_did_key(store):
    await record(Recorder(store), [plain()], Identity(HOTELS.did, STRANGER.key))
    assert f"not that of {HOTELS.did}" in broken(await exported(store)).cause


def enveloped(**changes):
    signed = envelope.sign(TRAVEL, "m", "0" * 64, 1)
    text = signed.signed_text("0" * 64)
    fields = {"call": digest(text), "envelope_text": text.decode(), "envelope_signature": signed.signature}
    return plain(caller=TRAVEL.did, **fields) | changes


def sealed(**changes):
    claims = proof.EventChain("call").claims()
    seal = proof.sign_reply(HOTELS, proof.SEAL, claims, 1)
    return (
        plain(callee=HOTELS.did, call="call", events=0, events_hash=claims["events"], seal_proof=seal)
        | changes
    )


async def test_envelopes_and_seals_are_checked(store):
    rejected = exchange(outcome="RESPONSE_NOT_VERIFIED", answer_hash="other")[0]
    await record(Recorder(store), [enveloped(), sealed(), rejected])
    assert verified(await exported(store)).proofs == {True: 3}


@pytest.mark.parametrize(
    ("receipt", "cause"),
    [
        (exchange(Identity(TRAVEL.did, STRANGER.key))[1], "`call_proof` does not verify: .* did not sign"),
        (exchange(TRAVEL, Identity(HOTELS.did, STRANGER.key))[1], "`answer_proof` .* did not sign"),
        (exchange()[1] | {"caller": STRANGER.did}, "`iss` is not the receipt's `caller`"),
        (exchange(request_hash="other")[1], "`body` is not the receipt's `request_hash`"),
        (exchange(answer_hash="other")[1], "`body` is not the receipt's `answer_hash`"),
        (exchange(call_proof="junk")[1], "not a compact JWS"),
        (enveloped(envelope_signature="00" * 64), "did not sign"),
        (enveloped(call="other"), "not the hash of the signed call"),
        (sealed(events=3), "`count` is not the receipt's `events`"),
    ],
)
async def test_a_signer_cannot_record_what_the_other_side_did_not_sign(store, receipt, cause):
    await record(Recorder(store), [receipt])
    with pytest.raises(Broken, match=f"line 3: .*{cause}"):
        verified(await exported(store))


async def kept(store):
    return reading.checkpoints(file_of(chain_line(c.id, c.checkpoint) for c in await store.chains()))


async def test_a_later_checkpoint_or_export_shows_a_cut_tail(store):
    recorder = Recorder(store)
    await record(recorder, [plain()] * 2)
    early, early_checkpoints = await exported(store), await kept(store)
    await record(recorder, [plain()])
    late = await exported(store)
    assert verified(late, [], early_checkpoints + await kept(store)).count == 3
    for later in await kept(store), reading.checkpoints(file_of(late)):
        assert "its tail was cut" in broken(early, [], later).cause


async def test_a_kept_checkpoint_shows_history_that_its_signer_rewrote(store):
    def history(*tasks):
        writer = ChainWriter(HOTELS, "admitted", "ab")
        for task in tasks:
            writer.add(format.dumps(plain(task=task)), [], 1)
        return writer.segment()

    await store.append([history("a", "rewritten", "c")])
    before = format.Checkpoint.verified(history("a", "b").checkpoint.decode())
    error = broken(await exported(store), [], [before])
    assert (error.line, error.cause) == (
        4,
        "receipt 2 of chain ab is not the one that a kept checkpoint covers",
    )


@pytest.mark.parametrize("same_chain", [True, False])
async def test_only_retention_excuses_a_kept_checkpoint_that_is_gone(store, clock, same_chain):
    recorder = Recorder(store)
    await record(recorder, [plain()] * 2)
    checkpoints = await kept(store)
    clock.now += 100
    await record(recorder if same_chain else Recorder(store), [plain()] * 2)
    await prune(store, 50, 100)
    assert "retention does not explain" in broken(await exported(store), [], checkpoints).cause
    for retention in {"max_age": 50}, {"max_receipts": 2}:
        assert verified(await exported(store, **retention), [], checkpoints).pruned == checkpoints
