"""`receipts verify`, beside a proxy that is at work."""

import asyncio
import json

import pytest

from tests.archive.sample import written
from tests.directory.test_did_web import Host
from tests.e2e.archive.test_archiving import archiving, folder, quick_rounds, receipts  # noqa: F401
from tests.support.caller import ENVELOPE, PROOF
from tests.support.names import identity
from tests.support.waiting import eventually


async def verdict(proxy, *options):
    result = await receipts(proxy, "verify", "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.slow
async def test_the_whole_verifies_while_calls_are_archived_and_pruned(archiving, folder, each_store):  # noqa: F811
    scene = await archiving(store=each_store, retention={"max_receipts": 3})
    proxy, caller, answered = scene.inbound, scene.caller(), 0

    async def call():
        nonlocal answered
        while not stop.is_set():
            await caller.send("hello")
            answered += 1

    stop = asyncio.Event()
    calling = asyncio.create_task(call())
    await eventually(lambda: any(folder.rglob("*.jsonl")))
    for _ in range(12):
        before, said = answered, await verdict(proxy)
        assert said["receipts"] >= before
    stop.set()
    await calling
    await written(proxy)

    said = await verdict(proxy)
    assert (said["receipts"], said["bodies"]["checked"], said["notes"]) == (answered, answered, [])
    assert len(await proxy.receipts()) < answered


async def test_a_did_web_callers_proofs_and_envelopes_are_checked(archiving, folder, start, tls):  # noqa: F811
    host = await start(Host(tls))
    scene = await archiving(**host.config)
    for sign in PROOF, ENVELOPE:
        await scene.caller("carol", did=host.did, sign=sign).send("hello")

    await eventually(lambda: any(folder.rglob("*.jsonl")))
    assert (await verdict(scene.inbound))["proofs"]["unchecked"] == 2
    for options in ["--resolve"], ["--key", identity("carol", host.did).kid]:
        (counts,) = (await verdict(scene.inbound, *options))["counterparties"]
        assert counts == {"did": host.did, "verified": 2, "mismatched": 0, "unchecked": 0}
