"""`receipts verify`, on archives and segments."""

import asyncio
import codecs
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_proxy.archive import catalog, index, packs
from a2a_proxy.archive.body_reader import ERASURE
from a2a_proxy.archive.packs import Item
from a2a_proxy.archive.signers import SignerPolicy
from a2a_proxy.archive.verification import whole
from a2a_proxy.crypto import key_links
from a2a_proxy.receipts import lines, problems
from a2a_proxy.receipts.export import chain_line
from tests.archive.site import Written, append, site_in
from tests.cli.test_receipts import records, run
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, exchange, identity, plain

BODY_KEY = identity(7).key


@pytest.fixture
def three(site):
    """Three segments of two signed calls each."""
    for _ in range(3):
        site.archive(exchange()[1], exchange()[1])
    return site


def verdict(*args):
    return records(run("verify", "--json", *args))[0]


def failures(*args):
    """Returns each problem as it is printed, having checked that the JSON has as many."""
    printed = run("verify", *args, code=1).stderr.removeprefix("FAILED: ").splitlines()
    assert len(records(run("verify", "--json", *args, code=1))[0]["problems"]) == len(printed)
    return printed


def test_an_archive_verifies_by_its_folder_its_url_or_its_config(three):
    three.record(exchange()[1])

    for place in three.folder, f"file://{three.folder}":
        said = verdict(place, "--signer", HOTELS.did)
        assert [said[name] for name in ("receipts", "chains", "segments", "indexes")] == [6, 1, 3, 3]
        assert (said["proofs"], said["notes"]) == ({"verified": 12, "unchecked": 0}, [])
    printed = three.run("verify").stdout
    assert printed.startswith(f"OK: 7 receipts in 1 chain.\nSigned by {HOTELS.did}: 7 receipts")
    assert "Only the store has 1 of the receipts.\n14 signatures" in printed


def test_a_segment_verifies_alone_from_a_pipe_and_after_an_editor(three, tmp_path):
    text, saved = three.segment(2).read_bytes(), tmp_path / "saved.txt"
    saved.write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b" \r\n").rstrip())

    assert verdict(saved) == verdict(three.segment(2))
    assert "OK: 2 receipts in 1 chain" in run("verify", "-", input=text).stdout
    assert "line 3: receipt 3 of chain" in run("verify", "-", input=text[:-9], code=1).stderr
    assert "which no --signer names" in failures(saved, "--signer", TRAVEL.did)[0]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """It has two chains, a merged index and a plain one, and bodies that are plain, encrypted and erased."""
    with site_in(tmp_path_factory.mktemp("full")) as site:
        site.call(b"question", b"answer", task="kept")
        site.call(b"secret question", b"secret answer", BODY_KEY)
        site.call(b"private question", b"private answer", task="erased")
        site.erase(task="erased")
        site.record(exchange()[0], signer=TRAVEL)
        for _ in range(catalog.FAN_IN + 1):
            site.archive(plain())
        yield site


def test_bodies_are_counted_by_what_became_of_them(full, tmp_path):
    (key_file := tmp_path / "bodies.key").write_text("07" * 32 + "\r\n")

    assert "Bodies of 3 receipts: 1 checked, 1 erased, 1 encrypted." in run("verify", full.folder).stdout
    said = verdict(full.folder, "--key-file", key_file)
    assert said["bodies"] == {"checked": 2, "erased": 1, "expired": 0, "missing": 0, "encrypted": 0}
    assert (said["indexes"], said["packs"], said["erasers"][0]["did"]) == (2, 3, HOTELS.did)
    assert "--key-file: expected" in run("verify", full.folder, "--key-file", full.config, code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["*1.jsonl", "*.idx", "*.pack"])
@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.data())
def test_any_changed_byte_is_reported_and_its_file_named(full, kind, data):
    path = data.draw(st.sampled_from(full.files(kind)))
    true = path.read_bytes()
    place = data.draw(st.randoms(use_true_random=False)).randrange(len(true))
    new = data.draw((st.sampled_from(b' \n"019aA-') | st.integers(0, 255)).filter(lambda x: x != true[place]))
    path.write_bytes(true[:place] + bytes([new]) + true[place + 1 :])
    try:
        said = run("verify", full.folder, code=1).stderr
    finally:
        path.write_bytes(true)
    assert str(path.relative_to(full.folder)) in said
    assert said.replace("\n", "").isprintable()


def test_a_changed_body_names_its_pack_and_its_receipt_even_with_a_new_sum(site):
    site.call(b"pay 10", b"paid")
    site.archive()
    (pack,) = site.files("*.pack")
    items = [item._replace(data=item.data.replace(b"10", b"99")) for item in packs.items(pack.read_bytes())]
    pack.write_bytes(packs.written(packs.header(pack.read_bytes()), items))

    (said,) = failures(site.folder)
    assert "0000000001.jsonl, line 2: the bodies of receipt 1 of chain" in said
    assert f"in {pack.relative_to(site.folder)}, its request was changed" in said


def test_bodies_that_a_stranger_erased_fail(site):
    site.call(b"question", b"answer")
    site.archive()
    (pack,) = site.files("*.pack")
    token = lines.sign(STRANGER, ERASURE, {"writer": site.writer.name, "call": 1, "at": 1})
    pack.write_bytes(packs.written(packs.header(pack.read_bytes()), [Item(1, "erased", token.encode())]))

    for options in [site.folder], ["-c", site.config], [site.folder, "--signer", HOTELS.did]:
        assert f"erased by {STRANGER.did}, which" in failures(*options)[0]
    assert verdict(site.folder, "--signer", HOTELS.did, "--signer", STRANGER.did)["bodies"]["erased"] == 1


def test_bodies_that_are_gone_have_expired_only_if_the_config_allows_it(site):
    site.call(b"one", b"1"), site.call(b"two", b"2")
    site.archive()
    site.files("*.pack")[0].unlink()

    assert verdict(site.folder)["bodies"]["expired"] == 1
    assert verdict("-c", site.config)["bodies"]["missing"] == 1


def test_it_goes_on_after_a_problem_within_a_segment_too(site, monkeypatch):
    site.record(plain(task="first"), signer=TRAVEL)
    site.archive(plain(task="first"))
    site.archive(exchange()[1] | {"status": 500})
    site.segment(1).write_bytes(site.segment(1).read_bytes().replace(b'"task":"first"', b'"task":"other"'))

    one, two, three = failures(site.folder)
    assert ("1.jsonl, line 2: receipt 1" in one, "1.jsonl, line 3: receipt 1" in two) == (True, True)
    assert "2.jsonl, line 2: the receipt is as it was signed, but its `answer_proof`" in three
    monkeypatch.setattr(problems, "MAX_PROBLEMS", 1)
    assert records(run("verify", site.folder, "--json", code=1))[0]["unlisted"] == 1


def test_a_missing_segment_is_named_with_the_receipts_that_it_had(three):
    three.segment(2).unlink()

    segment, receipts = failures(three.folder)
    assert segment == "segments/0000000/0000000002.jsonl: it is missing"
    assert "0000000003.jsonl: receipts 3 to 4 of chain" in receipts


def test_older_segments_may_be_removed_on_purpose(full, tmp_path):
    folder = shutil.copytree(full.folder, tmp_path / "copy")
    for path in sorted(folder.rglob("*.jsonl"))[:2]:
        path.unlink()

    assert failures(folder)[0].endswith("with all up to segment 2. If that is meant, pass --from 3")
    said = verdict(folder, "--from", 3)
    assert (said["first"], said["indexes"]) == (3, 2)
    assert "these chains had 5 older receipts, which are not here." in said["notes"]
    assert "0000000099.jsonl: it is missing" in failures(folder, "--from", 99)[0]


def test_a_cut_tail_is_shown_by_an_index_the_store_or_a_checkpoint(three, tmp_path):
    (kept := tmp_path / "kept.jsonl").write_text(three.run("checkpoint").stdout)
    assert "1 kept checkpoint matched" in run("verify", three.folder, "--checkpoint", kept).stdout
    three.segment(3).unlink()

    assert "3.jsonl: it is missing, though an index says" in failures(three.folder)[0]
    three.files("*.idx")[-1].unlink()
    assert verdict(three.folder)["receipts"] == 4
    assert "3.jsonl: it is missing, though the store says" in failures("-c", three.config)[0]
    assert "but the chain ends at 4" in failures(three.folder, "--checkpoint", kept)[0]

    append(three.folder, Written().stretch(1, 1))
    assert "3.jsonl, line 1: it was replaced" in failures("-c", three.config)[0]


def test_a_kept_checkpoint_shows_a_rewritten_or_removed_chain(tmp_path):
    true, kept, folder = Written(), tmp_path / "kept.jsonl", tmp_path / "archive"
    kept.write_bytes(chain_line(true.id, true.checkpoints[4].encode()))

    append(folder / "rewritten", Written(state="failed").stretch(1, 9))
    assert "is not the one that a kept checkpoint" in failures(folder / "rewritten", "--checkpoint", kept)[0]
    append(folder / "removed", Written(chain="aa").stretch(1, 9))
    assert "It is missing" in failures(folder / "removed", "--checkpoint", kept)[0]
    append(folder / "younger", true.stretch(6, 9))
    assert "are older than these" in run("verify", folder / "younger", "--checkpoint", kept).stdout


def test_a_segment_from_another_archive_does_not_fit_in(three, tmp_path):
    other = Written()
    append(tmp_path / "other", other.stretch(1, 1))
    three.segment(2).write_bytes(append(tmp_path / "other", other.stretch(2, 2)).read_bytes())

    assert sum("it does not follow segments/" in each for each in failures(three.folder)) == 2


def test_an_index_that_hides_a_task_fails(three):
    three.files("*.idx")[1].write_bytes(index.of_segment(2, [{"at": 1}]))
    (said,) = failures(three.folder)
    assert said.startswith("index/0000000002-0000000002.idx: it was changed")

    three.files("*.idx")[1].unlink()
    (three.folder / "index/0000000001-0000000003.idx").touch()
    assert failures(three.folder)[0].startswith("index/0000000001-0000000003.idx: it was changed")


@pytest.mark.parametrize("second", [(6, 9), (3, 9), (1, 5), (2, 3), (1, 9)])
def test_stretches_that_touch_or_overlap_must_agree(tmp_path, second):
    for name, other in ("same", Written()), ("forked", Written(state="failed")):
        append(tmp_path / name, Written().stretch(1, 5))
        append(tmp_path / name, other.stretch(*second))

    assert verdict(tmp_path / "same")["receipts"] == max(5, second[1])
    (said,) = failures(tmp_path / "forked")
    assert f"2.jsonl: receipts {second[0]} to {second[1]} of chain 0123456789abcdef d" in said


def test_a_later_segment_may_fill_a_gap(tmp_path):
    for name, filling in ("same", Written()), ("forked", Written(state="failed")):
        for chain, ends in (Written(), (7, 9)), (Written(), (1, 3)), (filling, (4, 6)):
            append(tmp_path / name, chain.stretch(*ends))

    assert verdict(tmp_path / "same")["notes"] == []
    assert len(failures(tmp_path / "forked")) == 2


def test_forged_receipts_beside_a_true_checkpoint_do_not_pass_as_its_signers(tmp_path):
    true, forged, own = Written(), Written(state="failed"), Written(STRANGER, chain="aa")
    segment = append(tmp_path, own.stretch(1, 1), forged.stretch(1, 5, true.checkpoints[9]), signer=STRANGER)

    for command in "verify", "trace", "replay":
        for place in tmp_path, segment:
            said = run(command, place, *["--task", "task 2"] * (command == "replay"), code=1).stderr
            assert f"it is only the word of {STRANGER.did} that {HOTELS.did} signed these receipts" in said
    append(tmp_path, true.stretch(6, 9))
    assert "do not follow those archived before" in failures(tmp_path)[0]


def test_a_cut_stretch_is_its_signers_once_a_checkpoint_joins_it(tmp_path):
    true, own = Written(), Written(TRAVEL, chain="aa")
    append(tmp_path, own.stretch(1, 1), true.stretch(1, 5, true.checkpoints[9]), signer=TRAVEL)

    (note,) = verdict(tmp_path, "--signer", HOTELS.did, "--signer", TRAVEL.did)["notes"]
    assert note.endswith(f"at receipt 5, so its newest receipts are the word of {TRAVEL.did}.")
    replayed = run("replay", tmp_path, "--task", "task 2", "--signer", HOTELS.did, "--signer", TRAVEL.did)
    assert f"Note: it is the word of {TRAVEL.did} that {HOTELS.did} signed" in replayed.stderr
    append(tmp_path, true.stretch(6, 9), signer=TRAVEL)
    assert verdict(tmp_path)["notes"] == []


def test_a_stranger_cannot_continue_a_chain_or_sign_its_segment(tmp_path):
    append(tmp_path / "continued", Written().stretch(1, 5))
    append(tmp_path / "continued", Written(STRANGER).stretch(6, 9), signer=STRANGER)
    assert f"is that of {HOTELS.did}, and {STRANGER.did} signed it" in failures(tmp_path / "continued")[0]

    folder = tmp_path / "signed anew"
    append(folder, Written().stretch(1, 5), signer=STRANGER)
    assert f"signed by {STRANGER.did}, which signed no chain" in failures(folder)[0]
    assert "which no --signer names" in failures(folder, "--signer", HOTELS.did)[0]
    assert verdict(folder, "--signer", HOTELS.did, "--signer", STRANGER.did)["ok"]


def test_a_config_shows_a_signer_that_is_not_its_own(three):
    append(three.folder, Written(STRANGER, callee=STRANGER.did).stretch(1, 2), signer=STRANGER)
    note = f"Note: {STRANGER.did} signed, and is none of the config's keys."

    assert note in three.run("verify").stdout
    assert note in three.run("trace").stderr
    for command in "verify", "trace":
        assert "which no --signer names" in three.run(command, "--signer", HOTELS.did, code=1).stderr


def test_receipts_that_were_pruned_before_they_were_archived_are_named(three):
    three.record(plain(), plain(), plain())
    three.prune(6)
    assert verdict("-c", three.config)["receipts"] == 9

    three.prune(2)
    assert failures("-c", three.config)[0].startswith("the store: receipts 7 to 8 of chain")
    three.archive()
    assert "4.jsonl: receipts 7 to 8 of chain" in failures(three.folder)[0]


def test_the_store_must_verify_and_agree_with_the_archive(site, tmp_path):
    site.record(plain(task="true"), plain())
    (chain,) = site.wait(site.opened.chains())
    append(site.folder, Written(chain=chain.id).stretch(1, 1))
    assert "disagrees with the archive's, at or before receipt 1" in failures("-c", site.config)[0]

    site.wait(site.opened.close())
    store = tmp_path / "hotels.db"
    store.write_bytes(store.read_bytes().replace(b'"task":"true"', b'"task":"fake"'))
    assert failures("-c", site.config)[0].startswith(f"the store: receipt 1 of chain {chain.id} was changed")


def test_the_whole_verifies_though_receipts_are_archived_and_pruned_meanwhile(three, monkeypatch):
    join_store = whole.join_store

    def go_on():
        three.archive(plain(), plain())
        three.record(plain())
        three.prune(8)

    async def late(*args):
        await asyncio.to_thread(go_on)
        await join_store(*args)

    monkeypatch.setattr("a2a_proxy.cli.receipts.verification.join_store", late)
    said = verdict("-c", three.config)
    assert (said["receipts"], said["segments"], said["stored"], said["notes"]) == (9, 4, 1, [])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "Name an export"),
        (["ftp://host/x"], "expected file:///FOLDER"),
        (["file:///no/such/folder"], "has no segments"),
        ([__file__, "--from", 2], "--from is for an archive"),
    ],
)
def test_bad_usage(args, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in run("verify", *args, code=2).stderr


def test_a_key_that_the_configs_key_names_is_no_stranger_but_one_that_names_it_is():
    now, old, impostor = (identity(number, "did:web:hotels.example") for number in (2, 4, 5))
    policy = SignerPolicy(own=[now])
    policy.add_links([key_links.sign(now, old.key), key_links.sign(impostor, now.key)])
    for each in now, old, impostor:
        policy.admit("aa", lines.Signer.of(each))

    assert policy.strangers == [lines.Signer.of(impostor)]
