"""A proxy's config, store and archive, filled without a proxy, and ways to tamper with them."""

import asyncio
import json
import time
from contextlib import contextmanager

from a2a_proxy.archive import erasure, segments
from a2a_proxy.archive.body_writer import BodyWriter
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.archive.segments import HEADER, SegmentHeader, Stretch
from a2a_proxy.config.loader import load
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.recorder import ChainWriter, Recorder
from a2a_proxy.store.base import Place
from a2a_proxy.store.connect import open_store
from tests.archive.sample import archive, settings
from tests.cli.test_receipts import Side
from tests.receipts.sample import HOTELS, plain, record


class Site(Side):
    """One process writes, so all its receipts are in one chain. Its methods are synchronous."""

    def __init__(self, folder, runner, name="hotels", number=2, **more):
        super().__init__(folder, name, number)
        self.folder, self.wait = folder / f"{name}-archive", runner.run
        self.config.write_text(
            json.dumps(json.loads(self.config.read_text()) | {"archive": settings(self.folder, **more)})
        )
        self.folder.mkdir()
        self.bucket = FolderBucket(self.folder)
        self.opened, self.recorder, self.writer = self.wait(self._open())

    async def _open(self):
        store = open_store(*self.store)
        return store, Recorder(store), BodyWriter(self.bucket, 1 << 20)

    def record(self, *receipts, signer=None):
        self.wait(record(self.recorder, receipts, signer or self.signer))

    def call(self, request, answer, key=None, **fields):
        """Records a call with its bodies, in a pack of their own."""

        async def write():
            tape = self.writer.tape("request", request)
            tape.offer_answer(digest(answer), answer)
            receipt = plain(request_hash=digest(request), answer_hash=digest(answer), **fields)
            await tape.record(self.recorder, self.signer, receipt, ())
            await self.writer.flush(key)

        self.wait(write())

    def archive(self, *receipts):
        self.record(*receipts)
        self.wait(archive(self.opened, self.folder, [self.signer]))

    def prune(self, count):
        """Removes the oldest receipts, archived or not."""

        async def remove():
            found = await self.opened.find(["admitted"], Place(0, "", 0), Place(2**53, "", 0), count)
            await self.opened.remove("admitted", [each.place for each in found])

        self.wait(remove())

    def erase(self, **filters):
        config = load(self.config).config
        eraser = erasure.Eraser(self.bucket, config, -erasure.SLACK)
        self.wait(eraser.erase(erasure.receipts_of(self.opened, self.bucket, Filter(**filters))))

    def segment(self, number):
        return self.folder / segments.name(number)

    def files(self, pattern):
        return sorted(self.folder.rglob(pattern))


@contextmanager
def site_in(folder):
    with asyncio.Runner() as runner:
        site = Site(folder, runner)
        yield site
        runner.run(site.opened.close())


class Written:
    """A chain that is in no store. `fields` tell it from another with the same id."""

    def __init__(self, signer=HOTELS, count=9, chain="0123456789abcdef", **fields):
        writer, self.id, self.lines, self.checkpoints = ChainWriter(signer, "admitted", chain), chain, {}, {}
        for seq in range(1, count + 1):
            writer.add(lines.dumps(plain(task=f"task {seq}", **fields)), [], 1000 * seq)
            written = writer.segment()
            self.lines[seq], self.checkpoints[seq] = written.entries[0].line, written.checkpoint.decode()

    def stretch(self, first, last, checkpoint=None):
        text = b"".join(self.lines[seq] + b"\n" for seq in range(last, first - 1, -1))
        ends = {"first": first, "last": last, "at": 1000 * last, "head": digest(self.lines[last])}
        return Stretch(
            chain=self.id, size=len(text), checkpoint=checkpoint or self.checkpoints[last], **ends
        ), text


def append(folder, *stretches, signer=HOTELS):
    """Adds a segment, signed and in sequence, as anybody can who may write to the folder."""
    found = sorted(folder.rglob("*.jsonl"))
    number, prev = len(found) + 1, digest(found[-1].read_bytes().partition(b"\n")[0]) if found else ""
    chains = [stretch for stretch, _ in stretches]
    header = SegmentHeader(v=1, number=number, prev=prev, at=int(time.time() * 1000), chains=chains)
    path = folder / segments.name(number)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(HEADER.sign(header, [signer]) + b"\n" + b"".join(text for _, text in stretches))
    return path
