"""`trace` and `replay` on archives, and the reader that they share with `show`."""

import pytest

from a2a_proxy.archive import segments
from a2a_proxy.cli.receipts.sources import Sources
from a2a_proxy.config.loader import load
from a2a_proxy.receipts.filter import Filter
from tests.cli.test_receipts import records, run
from tests.cli.test_trace import shapes, trip_of
from tests.receipts.sample import TRAVEL, exchange, plain
from tests.receipts.trees import ALICE, BOB, World
from tests.support.names import identity

AT_HOTELS = [["travel>hotels proved", " hotels>rooms proved"]]


@pytest.fixture
def loaded(monkeypatch):
    """The numbers of the segments that were read."""
    numbers, load = set(), segments.load

    def noting(bucket, number, *part):
        numbers.add(number)
        return load(bucket, number, *part)

    monkeypatch.setattr(segments, "load", noting)
    return numbers


def test_a_trace_reads_only_the_segments_of_its_trees(site, tmp_path, loaded):
    world, site.signer = World(tmp_path), identity("hotels")
    alices, bobs = trip_of(world), trip_of(world, BOB)
    del alices.rooms.send["user"]  # Only its txn leads to it.
    for receipt in bobs.hotels.receive, alices.hotels.receive, bobs.rooms.send, alices.rooms.send:
        site.archive(receipt)
    site.prune(4)

    for place in ["-c", site.config], [site.folder], [f"file://{site.folder}"]:
        for wanted in ["--user", ALICE], ["--txn", alices.txn]:
            loaded.clear()
            assert shapes(*place, *wanted) == AT_HOTELS
            assert loaded == {2, 4}
    assert shapes(site.segment(2), site.segment(4)) == AT_HOTELS
    assert "No receipts match" in site.run("trace", "--no-archive", code=1).stderr


def test_a_tree_joins_the_store_the_archive_and_an_export(site, tmp_path):
    world, site.signer = World(tmp_path), identity("hotels")
    trip = trip_of(world)
    site.archive(trip.hotels.receive)
    site.record(trip.rooms.send)

    assert shapes("-c", site.config, "--user", ALICE) == AT_HOTELS
    assert shapes(site.folder, *world.export("travel"), "--user", ALICE)[0][0] == "alice>travel word"


@pytest.mark.parametrize("ids", [{"task": "t"}, {"context": "c"}, {}])
def test_the_other_side_of_a_call_is_found_though_it_has_no_txn(site, ids):
    send, receive = (
        {k: v for k, v in each.items() if k not in ("task", "context")} | ids for each in exchange()
    )
    site.record(send | {"user": ALICE}, signer=TRAVEL)
    site.archive()
    site.archive(receive)

    (tree,) = records(run("trace", site.folder, "--user", ALICE, "--json"))
    assert len(tree["calls"][0]["receipts"]) == 2


def test_replay_verifies_an_archive_and_its_proofs(site):
    site.archive(exchange(task="t")[1], plain())
    site.archive(exchange(task="false")[1] | {"status": 500})

    for place in site.folder, site.segment(1):
        assert len(records(run("replay", place, "--task", "t", "--json"))) == 1
    assert (
        "2.jsonl, line 2: the receipt is as" in run("replay", site.folder, "--task", "false", code=1).stderr
    )
    site.segment(1).write_bytes(site.segment(1).read_bytes().replace(b"completed", b"cancelled"))
    assert "1.jsonl, line 3: receipt 1 of" in run("replay", site.folder, "--task", "t", code=1).stderr


def read(site, wanted):
    """Returns the `seq` of each match, and of each receipt that was read from the store."""
    seen = []
    with Sources([], load(site.config).config, []) as sources:
        sources.read([wanted], lambda found: seen.append(found) or False)
        found = sources.matching(wanted)
    return [each.receipt["seq"] for each in found], [
        e.receipt["seq"] for e in seen if e.source == "the store"
    ]


def test_the_store_is_followed_back_only_to_the_oldest_match_that_the_archive_lacks(site):
    site.archive(plain(), plain(task="t"), plain())
    site.record(plain(), plain(task="t", txn="x"), plain())

    assert read(site, Filter(task="t")) == ([2, 5], [6, 5])
    assert read(site, Filter(txn="x")) == ([5], [6, 5, 4])
    site.archive()
    assert read(site, Filter(task="t")) == ([2, 5], [])
    site.segment(1).unlink()
    assert read(site, Filter(task="t")) == ([2, 5], [6, 5, 4, 3, 2])
