"""No answered call is lost, whatever befalls the replicas and their archive. `pytest -s` prints figures."""

import asyncio
import json
import subprocess
import sys
import time
from asyncio import to_thread
from collections import Counter

import pytest

from a2a_proxy.archive import packs, segments
from a2a_proxy.archive.body_reader import BodyReader, NoBodies
from a2a_proxy.archive.packs import Pointer
from tests.faults.fleet import Fleet
from tests.faults.load import ANSWERED, CUT_OFF
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.s3 import S3Server, opened
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)

INTERVAL = 0.25
SLACK = 2  # A busy machine may take this many seconds for a write.
KEPT = 40


class ArchivingFleet(Fleet):
    """Two replicas, whose stores keep few receipts."""

    async def launch(self, store, archive, **load):
        self.bucket = opened(archive)
        self._excused = []  # A replica may have lost the bodies of the calls between each two times.
        self._down_since = None
        config = {
            "archive": archive | {"interval": f"{INTERVAL}s"},
            "retention": {"max_receipts": KEPT},
            "agents": {"hotels": {"record": "bodies"}},
        }
        await super().launch(store, config, replicas=2, **load)

    async def crash(self, replica, restart=True):
        since = (self._down_since or time.monotonic()) - INTERVAL - SLACK
        await replica.kill()
        self._excused.append((replica, since, time.monotonic()))
        if restart:
            await replica.start()
            await self.serves()

    async def loses_the_archive(self, fault):
        """Waits until each replica has noticed, and then for calls that pruning has to keep."""
        self._down_since = time.monotonic()
        await to_thread(fault)
        await self._until_failing(True)
        await self.answers(3 * KEPT)

    async def regains_the_archive(self, repair):
        await to_thread(repair)
        await self._until_failing(False)
        self._down_since = None
        await self.answers(3 * KEPT)

    async def answers(self, count):
        """Waits for so many answers, and for longer than a crash can reach back."""
        since = time.monotonic()
        await eventually(lambda: self.load.outcomes(since)[ANSWERED] >= count, timeout=90)
        await asyncio.sleep(since + 2 * (INTERVAL + SLACK) - time.monotonic())

    async def lost_nothing_else(self):
        """Ends the load with a crash of every replica, so that nothing is tidied up."""
        for replica in self.replicas:
            for metric in "receipts_lost_total", "bodies_dropped_total":
                assert await replica.metric(f"a2a_proxy_archive_{metric}") == 0
        await asyncio.gather(*(self.crash(replica, restart=False) for replica in self.replicas))
        await self.load.stop()
        assert set(self.load.outcomes()) <= {ANSWERED, CUT_OFF}
        assert not [
            line for each in self.replicas for line in each.logs if line["event"] in ("fault", "stray")
        ]

        answered = {a.request_id: a for a in self.load.attempts if a.outcome == ANSWERED}
        stored, archived = await self.stored(), await self.archived()
        in_store, in_archive = ({r["request_id"] for r in receipts} for receipts in (stored, archived))
        assert answered.keys() <= in_store | in_archive
        assert len(answered.keys() - in_store) > len(answered) / 2
        assert max(Counter((r["chain"], r["seq"]) for r in archived).values()) == 1

        reader, lost = BodyReader(self.bucket), set()
        for receipt in (r for r in stored + archived if r["request_id"] in answered):
            call = answered[receipt["request_id"]]
            try:
                bodies = [body async for body in reader.covered(receipt)]
            except NoBodies:
                assert any(
                    call.replica is replica and since <= call.ended and call.began <= until
                    for replica, since, until in self._excused
                ), receipt
                lost.add(call.request_id)
            else:
                assert call.message.encode() in bodies[0].data
        print(f"\n{len(answered)} answered, {len(answered.keys() - in_archive)} only in the store, ", end="")
        print(f"{len(lost)} without bodies after {len(self._excused)} crashes")
        assert len(lost) < len(answered) / 2

    async def stored(self):
        found = []
        for replica in self.replicas:
            listed = await receipts("list", "-c", replica.path, "--no-archive", "--json", "--limit", 100_000)
            found += map(json.loads, listed.stdout.splitlines())
        return found

    async def archived(self):
        """Reads the lines as they are, and leaves it to `verify` to check them."""
        data = [await self.bucket.get(each.name) async for each in self.bucket.objects("segments")]
        return [json.loads(line) for segment in data for line in segment.splitlines()[1:]]

    async def _until_failing(self, is_failing):
        async def check():
            return {await each.metric("a2a_proxy_archive_failing") for each in self.replicas} == {is_failing}

        await eventually(check, timeout=90)


async def receipts(*arguments, code=0):
    command = [sys.executable, "-m", "a2a_proxy", "receipts", *map(str, arguments)]
    result = await to_thread(subprocess.run, command, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result


async def verdict(*arguments, code=0):
    result = await receipts("verify", *arguments, "--signer", did("hotels"), code=code)
    return result.stdout + result.stderr


async def verdict_on_a_changed_byte(fleet, name, text, *arguments):
    """Changes the last byte of `text` in an object, for one run of `verify`."""
    data = await fleet.bucket.get(name)
    assert text in data
    await fleet.bucket.replace(name, data.replace(text, text[:-1] + bytes([text[-1] ^ 1]), 1))
    said = await verdict(*arguments, code=1)
    await fleet.bucket.replace(name, data)
    return said


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def own_s3(tmp_path):
    with S3Server(tmp_path) as server:
        yield server


@pytest.fixture
def fleet(redis, start, tmp_path):  # in this order, so that Redis is the last to stop
    return ArchivingFleet(start, tmp_path)


async def test_replicas_are_killed_and_the_archive_is_stopped_and_frozen(own_s3, redis, fleet):
    await fleet.launch(redis.url, own_s3.settings("fleet"))
    one, other = fleet.replicas
    await fleet.answers(3 * KEPT)
    await fleet.crash(one)

    await fleet.loses_the_archive(own_s3.kill)
    assert "cannot be reached" in (await one.logged(event="archive down"))["detail"]
    assert len(await one.receipts(limit=1000)) > 3 * KEPT
    await fleet.crash(other)
    await fleet.regains_the_archive(own_s3.start)

    await fleet.loses_the_archive(own_s3.freeze)
    assert "in time" in (await one.logged(event="archive down"))["detail"]
    await fleet.crash(one)
    await fleet.regains_the_archive(own_s3.thaw)

    await fleet.lost_nothing_else()
    assert max(a.ended - a.began for a in fleet.load.attempts) < 10, "a call waited for the archive"
    whole = "-c", one.path
    await verdict(*whole)

    first = (await fleet.archived())[0]
    said = await verdict_on_a_changed_byte(fleet, segments.name(1), first["request_id"].encode(), *whole)
    assert segments.name(1) in said and f"receipt {first['seq']} of chain {first['chain']}" in said

    call = next(a for a in fleet.load.attempts if a.outcome == ANSWERED)
    receipt = next(r for r in await fleet.archived() if r["request_id"] == call.request_id)
    pointer = Pointer.parse(receipt["bodies"])
    pack = packs.name(pointer.writer, pointer.first)
    said = await verdict_on_a_changed_byte(fleet, pack, call.message.encode(), *whole)
    assert pack in said and "request was changed" in said


async def test_two_proxies_with_their_own_stores_share_an_archive(s3, settings, fleet, monkeypatch):
    await fleet.launch("sqlite:///own.db", settings, copies=False)
    for replica in fleet.replicas:
        await fleet.answers(3 * KEPT)
        await fleet.crash(replica)
    await fleet.answers(3 * KEPT)

    await fleet.lost_nothing_else()

    for replica in fleet.replicas:
        await verdict("-c", replica.path)
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    await verdict(settings["url"])
