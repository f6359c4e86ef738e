"""Packs of bodies: what they keep, what they may lose, and how they are erased and expire."""

import asyncio
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from a2a_proxy.archive import body_writer, erasure, expiry, packs
from a2a_proxy.archive.body_reader import FalseBodies, NoBodies
from a2a_proxy.archive.body_writer import BodyWriter
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.config.models import Limits
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.proof import EventChain
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.connect import open_store
from a2a_proxy.store.failures import unavailable
from a2a_proxy.wire.refusal import Refusal
from tests.archive.sample import bodies
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, plain

CONFIG = SimpleNamespace(agents={"hotels": SimpleNamespace(identity=HOTELS)}, limits=Limits())


class Rig:
    def __init__(self, store, folder):
        self.store, self.folder, self.bucket = store, folder, FolderBucket(folder)
        self.recorder, self.writer = Recorder(store), BodyWriter(self.bucket, 1 << 20)

    async def call(self, request=b"question", answer=b"answer", **fields):
        tape = self.writer.tape("request", request)
        tape.offer_answer(digest(b"withheld"), b"withheld")
        tape.offer_answer(digest(answer), answer)
        return await self.record(tape, request_hash=digest(request), answer_hash=digest(answer), **fields)

    async def record(self, tape, **fields):
        await tape.record(self.recorder, HOTELS, receipt := plain(**fields), ())
        return receipt

    async def stream(self, events, sealed=True, **fields):
        """Each event goes into a pack of its own. Returns the last receipt."""
        tape, chain = self.writer.tape("request", b"question"), EventChain("")
        for event in events:
            tape.add("event", event)
            chain.add(event)
            if chain.count == 1:
                receipt = await self.record(tape, part="open", request_hash=digest(b"question"), **fields)
            await self.writer.flush(None)
        seal = {"events": chain.count, "events_hash": chain.claims()["events"], "state": "completed"}
        return await self.record(tape, part="seal", **seal, **fields) if sealed else receipt

    async def absence(self, receipt, keys=()):
        with pytest.raises(NoBodies) as raised:
            await bodies(self.folder, receipt, keys)
        return raised.value.absence

    async def erase(self, **filters):
        eraser = erasure.Eraser(self.bucket, CONFIG, 0)
        await eraser.erase(erasure.receipts_of(self.store, self.bucket, Filter(**filters)))
        return eraser.erased, eraser.awaited

    @property
    def packs(self):
        return sorted(self.folder.rglob("*.pack"))

    @property
    def text(self):
        return b"".join(pack.read_bytes() for pack in self.packs)


@pytest.fixture
async def rig(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(erasure, "SLACK", 0)
    folder.mkdir()
    store = open_store(f"sqlite:///{tmp_path}/a.db", "a2a")
    yield Rig(store, folder)
    await store.close()


async def test_bodies_come_back_exactly_whatever_their_bytes(rig):
    odd = b'\n{"call":1,"kind":"erased","size":0}\n\n\xff\r\n'
    receipts = [await rig.call(odd, b""), await rig.call()]
    assert await rig.absence(receipts[0]) == "missing"
    await rig.writer.flush(None)

    assert await bodies(rig.folder, receipts[0]) == [("request", odd), ("answer", b"")]
    assert await bodies(rig.folder, receipts[1]) == [("request", b"question"), ("answer", b"answer")]
    assert (await rig.absence(plain()), rig.writer.waiting) == ("not recorded", 0)
    assert b"withheld" not in rig.text


async def test_encrypted_bodies_need_their_key_among_those_given(rig):
    receipt = await rig.call(b"a secret")
    await rig.writer.flush(TRAVEL.key)

    assert b"a secret" not in rig.text
    assert await rig.absence(receipt, [STRANGER.key]) == "encrypted"
    assert (await bodies(rig.folder, receipt, [STRANGER.key, TRAVEL.key]))[0] == ("request", b"a secret")


@pytest.mark.parametrize("key", [None, TRAVEL.key])
async def test_no_changed_byte_of_a_body_or_its_framing_passes(rig, key):
    receipt = await rig.call()
    await rig.writer.flush(key)
    [pack] = rig.packs
    whole = pack.read_bytes()

    for at in range(whole.index(b"\n"), len(whole)):
        pack.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(FalseBodies, match=pack.name):
            await bodies(rig.folder, receipt, [TRAVEL.key])


async def test_a_streams_events_are_checked_across_packs_and_a_removed_pack_is_named(rig):
    receipt = await rig.stream([b"one", b"two", b"three"])
    assert [data for _, data in await bodies(rig.folder, receipt)] == [b"one", b"two", b"three"]

    second = rig.packs[1]
    second.write_bytes(second.read_bytes().replace(b"two", b"2wo"))
    with pytest.raises(FalseBodies, match="one of its first 3 events was changed"):
        await bodies(rig.folder, receipt)
    second.unlink()
    with pytest.raises(FalseBodies, match=f"{second.name}, the pack was removed"):
        await bodies(rig.folder, receipt)


async def test_bodies_wait_out_an_outage_as_far_as_the_buffer_goes(rig, monkeypatch):
    monkeypatch.setattr(body_writer, "PACK_SIZE", 500_000)
    rig.folder.rmdir()
    receipts = [await rig.call(bytes([number]) * 300_000) for number in range(5)]
    with pytest.raises(ArchiveError):
        await rig.writer.flush(None)
    rig.folder.mkdir()
    await rig.writer.flush(None)

    assert (["bodies" in receipt for receipt in receipts], rig.writer.dropped) == (
        [True] * 3 + [False] * 2,
        2,
    )
    assert [(await bodies(rig.folder, receipt))[0][1][0] for receipt in receipts[:3]] == [0, 1, 2]


async def test_a_body_whose_receipt_was_not_stored_is_not_kept(rig, monkeypatch):
    async def append(*_):
        await asyncio.sleep(0.01)
        raise unavailable("it is down")

    monkeypatch.setattr(rig.store, "append", append)
    call = asyncio.create_task(rig.call(b"nobody could erase this"))
    await asyncio.sleep(0)
    await rig.writer.flush(None)

    with pytest.raises(Refusal):
        await call
    assert rig.packs and b"erase this" not in rig.text


@pytest.mark.parametrize("key", [None, TRAVEL.key])
async def test_erasure_takes_one_users_bodies_and_leaves_the_rest(rig, key, monkeypatch):
    monkeypatch.setattr(erasure, "CALLS_AT_ONCE", 2)
    receipts = []
    for number in range(9):
        receipts.append(await rig.call(b"said %d" % number, user="jwt:i#bob" if number % 3 else "jwt:i#ann"))
        if number % 2 == 0:
            await rig.writer.flush(key)
    before = len(rig.packs)

    assert await rig.erase(user="jwt:i#ann") == (3, 0)
    assert await rig.erase(user="jwt:i#ann") == (0, 0)
    for number, receipt in enumerate(receipts):
        if number % 3:
            assert (await bodies(rig.folder, receipt, [TRAVEL.key]))[0] == ("request", b"said %d" % number)
        else:
            assert await rig.absence(receipt) == "erased" and b"said %d" % number not in rig.text
    assert len(rig.packs) == before


async def test_a_wallets_erasure_takes_the_polls_of_its_tasks_too(rig):
    await rig.call(task="t1", user="0xAb", grant="nonce")
    await rig.call(answer=b"the history", task="t1")
    await rig.call(answer=b"another agent's", task="t1", agent="rooms")
    await rig.writer.flush(None)

    assert await rig.erase(user="0xab") == (2, 0)
    assert (b"the history" in rig.text, b"another agent's" in rig.text) == (False, True)


async def test_erasure_finds_the_events_that_no_receipt_got_to_cover(rig):
    await rig.stream([b"early", b"later", b"last"], sealed=False, task="t1")
    await rig.stream([b"another's"], task="t2")

    assert await rig.erase(task="t1") == (1, 0)
    assert [word in rig.text for word in (b"early", b"later", b"last", b"another's")] == [False] * 3 + [True]


async def test_erasure_says_when_bodies_are_still_on_their_way(rig):
    await rig.call(task="t1")
    await rig.writer.flush(None)
    await rig.call(task="t1")

    assert await rig.erase(task="t1") == (1, 1)


@pytest.mark.parametrize(("retention", "absent"), [(None, 1), (60, 0)])
async def test_erasure_counts_the_bodies_that_a_long_outage_may_hold(rig, monkeypatch, retention, absent):
    await rig.call(task="t1")
    monkeypatch.setattr(erasure, "RECENT", 0)
    later = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: later)
    eraser = erasure.Eraser(rig.bucket, CONFIG, 0, retention)
    await eraser.erase(erasure.receipts_of(rig.store, rig.bucket, Filter(task="t1")))

    assert (eraser.erased, eraser.awaited, eraser.absent) == (0, 0, absent)


async def test_a_record_of_erasure_cannot_be_moved_to_another_call(rig):
    await rig.call(task="t1")
    other = await rig.call(task="t2")
    await rig.writer.flush(None)
    await rig.erase(task="t1")
    [pack] = rig.packs
    data = pack.read_bytes()
    moved = [item._replace(call=2) for item in packs.items(data) if item.kind == "erased"]
    pack.write_bytes(packs.written(packs.header(data), moved))

    with pytest.raises(FalseBodies, match="that of another call"):
        await bodies(rig.folder, other)


async def test_packs_expire_by_their_own_time_even_after_an_erasure(rig, monkeypatch):
    now, receipts = time.time(), []
    for hours in range(4):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        receipts.append(await rig.call(task=f"t{hours}"))
        await rig.writer.flush(None)
    await rig.erase(task="t1")
    rig.packs[0].write_bytes(b"damaged")

    assert await expiry.expire(rig.bucket, now + 5400) == 2
    assert [await rig.absence(receipt) for receipt in receipts[:2]] == ["expired"] * 2
    assert await bodies(rig.folder, receipts[2])
    assert await expiry.expire(rig.bucket, now + 86_400) == 2
    assert not [*(rig.folder / "bodies").iterdir()]


async def test_erasure_takes_the_earlier_attempts_of_a_call(rig):
    tape = rig.writer.tape("request", b"first try")
    await rig.record(tape, request_hash=digest(b"first try"), error="401")
    await rig.writer.flush(None)
    tape.begin_attempt(b"never sent")
    tape.begin_attempt(b"second try")
    receipt = await rig.record(tape, request_hash=digest(b"second try"), task="t1")
    await rig.writer.flush(None)

    assert await bodies(rig.folder, receipt) == [("request", b"second try")]
    assert await rig.erase(task="t1") == (1, 0)
    assert b" try" not in rig.text and b"never sent" not in rig.text


@pytest.mark.parametrize("named", [{"user": "jwt:i#ann"}, {"context": "c1"}])
async def test_erasure_takes_the_rest_of_its_own_tasks_and_of_no_other(rig, named):
    [field] = named
    sent = {"callee": "did:a", "message": "m", **named}
    await rig.call(task="t1", **sent)
    await rig.call(b"a poll", task="t1", callee="did:a")
    await rig.call(b"kept: another's turn", task="t1", callee="did:a", **{field: "jwt:i#bob"})
    await rig.call(b"kept: another peer's", task="t1", callee="did:b")
    for failure in {"error": "-32001"}, {"outcome": "TASK_NOT_FOUND"}:
        await rig.call(task="t2", grant="nonce", **sent, **failure)
    await rig.call(b"kept: only named", task="t2", callee="did:a")
    await rig.writer.flush(None)

    await rig.erase(**named)
    assert (b"a poll" in rig.text, rig.text.count(b"kept: ")) == (False, 3)


async def test_nobody_is_called_none(rig):
    await rig.call()
    await rig.writer.flush(None)

    assert await rig.erase(user="none") == (0, 0)


async def test_erasure_follows_a_stream_with_no_end_past_any_silence(rig, monkeypatch):
    tape, now = rig.writer.tape("request", b"question"), time.time()
    await rig.record(tape, part="open", task="t1")
    await rig.writer.flush(None)
    monkeypatch.setattr(time, "time", lambda: now + 2 * Limits().stream_idle)
    await rig.call(task="t2")
    await rig.writer.flush(None)
    tape.add("event", b"after keep-alives")
    await rig.writer.flush(None)

    await rig.erase(task="t1")
    assert b"after keep-alives" not in rig.text


async def test_erasure_takes_what_a_write_that_was_killed_left_behind(rig, monkeypatch):
    await rig.call(b"forget me", task="t1")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        await rig.writer.flush(None)

    await rig.erase(task="t1")
    assert not any(b"forget me" in file.read_bytes() for file in rig.folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("leaves", [False, True])
async def test_nothing_is_kept_of_a_call_whose_first_receipt_was_lost(rig, monkeypatch, leaves):
    async def append(*_):
        await asyncio.sleep(0.01)
        raise unavailable("it is down")

    monkeypatch.setattr(rig.store, "append", append)
    tape = rig.writer.tape("request", b"nobody could erase this")
    write = tape.record(rig.recorder, HOTELS, plain(), ())
    if leaves:
        write.cancel()
    await asyncio.gather(write, rig.writer.flush(None), return_exceptions=True)
    tape.add("event", b"nor erase this")
    await rig.writer.flush(None)

    assert rig.packs and b"erase this" not in rig.text


async def test_a_pack_from_a_clock_that_stepped_ahead_holds_back_no_expiry(rig, monkeypatch):
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 10**8)
        rig.writer.add([packs.Item(1, "request", b"")])
    await rig.writer.flush(None)
    await rig.call()
    await rig.writer.flush(None)

    assert await expiry.expire(rig.bucket, now + 5) == 2


async def test_a_burst_during_a_write_leaves_no_call_for_another(rig, monkeypatch):
    """The proxy would answer that call for ever, with nothing to write, and never yield to its event loop."""
    monkeypatch.setattr(body_writer, "PACK_SIZE", 1)
    burst = [packs.Item(1, "event", b"")]
    for _ in range(2):
        rig.writer.add(burst)
    flushing = asyncio.create_task(rig.writer.flush(None))
    await asyncio.sleep(0)
    rig.writer.add(burst)
    await flushing

    assert (rig.writer.waiting, rig.writer.has_full_pack.is_set()) == (0, False)
