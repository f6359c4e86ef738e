"""Key rotation and backup, as docs/operations.md describes them."""

import sqlite3
from contextlib import closing

from aiohttp import web

from a2a_proxy.crypto.did import document
from tests.support import names
from tests.support.stub import Stub


async def replace_key(proxy, name):
    (proxy.directory / "new.key").write_text(names.seed("new").hex())
    await proxy.reload({"agents": {name: {"key_file": "new.key"}}})


async def test_a_new_did_key_is_a_new_agent_that_knows_no_old_task(stage):
    scene = await stage(outbound=False)
    alice = scene.caller()
    task = (await alice.send()).task

    await replace_key(scene.inbound, "hotels")
    alice.audience = names.did("new")

    assert (await alice.call("get", task)).refusal == "TASK_NOT_FOUND"


async def test_a_callees_did_web_keeps_its_tasks_and_loses_its_page_tokens(stage):
    scene = await stage(hotels={"did": "did:web:hotels.example.com"}, outbound=False)
    alice = scene.caller()
    task, _ = (await alice.send()).task, await alice.send()
    token = (await alice.call("list", params={"pageSize": 1})).result["nextPageToken"]

    await replace_key(scene.inbound, "hotels")

    assert (await alice.call("get", task)).task == task
    assert (await alice.call("list", params={"pageToken": token})).refusal == "MALFORMED_REQUEST"


async def test_a_callers_did_web_that_lists_both_keys_loses_only_its_scopes_tasks(stage, start, tls):
    site = await start(Stub(tls=tls))
    did = f"did:web:localhost%3A{site.port}"
    old, new = (document(did, names.identity(name).key.public, site.url) for name in ("alice", "new"))
    both = old | {
        key: old[key] + new[key] for key in ("verificationMethod", "authentication", "assertionMethod")
    }
    site.handler = lambda _: web.json_response(both)
    network = {"network": {"allow": ["127.0.0.0/8", "::1/128"], "ca_file": str(tls.ca_file)}}
    scene = await stage(inbound=network, outbound={"agents": {"alice": {"did": did}}})
    plain, scoped = scene.local(), scene.local(headers={"Trust-Scope": "user:42"})
    task, _ = (await plain.send()).task, (await scoped.send()).result

    await replace_key(scene.outbound, "alice")

    assert (await plain.call("get", task)).task == task
    assert (await scoped.send()).refusal == "TASK_NOT_FOUND"
    assert (await scoped.send()).state == "completed"  # in a new context


async def test_a_backup_of_a_running_sqlite_store_restores_that_moment(stage):
    scene = await stage(outbound=False)
    alice, folder = scene.caller(), scene.inbound.directory
    earlier, later = alice.request(), alice.request()
    await earlier.send()
    with closing(sqlite3.connect(folder / "a2a-proxy.db")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "copy.db")])
    lost = (await later.send()).task

    await scene.inbound.stop()
    (folder / "copy.db").replace(folder / "a2a-proxy.db")
    await scene.inbound.start()

    assert len(await scene.inbound.receipts()) == 1
    assert (await earlier.send()).refusal == "REPLAYED"
    assert (await alice.call("get", lost)).refusal == "TASK_NOT_FOUND"
    assert (await later.send()).state == "completed"  # which is why a restored proxy should wait
