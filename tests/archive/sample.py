"""Archives in folders, and ways to fill and to read them."""

from a2a_proxy.archive import segments
from a2a_proxy.archive.archiver import Archiver
from a2a_proxy.archive.body_reader import BodyReader
from a2a_proxy.archive.folder import FolderBucket
from tests.receipts.sample import HOTELS
from tests.support.waiting import eventually


def settings(folder, **more):
    """The `archive` section of a proxy that writes at once."""
    return {"url": f"file://{folder}", "interval": "50ms", **more}


async def archive(store, folder, signers=(HOTELS,)):
    """Runs one round, and returns the bucket."""
    bucket = FolderBucket(folder)
    await Archiver(store, bucket, f"file://{folder}").run(signers)
    return bucket


async def archived(folder):
    """Returns every receipt in the segments, whose hashes must verify, oldest first."""
    bucket, found = FolderBucket(folder), []
    async for number in segments.numbers(bucket):
        data = await segments.load(bucket, number)
        found += (each.receipt for each in segments.receipts(data, segments.opening(data, number)))
    return sorted(found, key=lambda receipt: (receipt["at"], receipt["chain"], receipt["seq"]))


async def bodies(folder, receipt, keys=()):
    """Returns the bodies that a receipt covers, each as its kind and its bytes."""
    return [tuple(body) async for body in BodyReader(FolderBucket(folder), keys).covered(receipt)]


async def written(proxy):
    """Waits until a proxy has no bodies left to write."""

    async def is_done():
        return not await proxy.metric("a2a_proxy_archive_waiting_bytes")

    await eventually(is_done)
