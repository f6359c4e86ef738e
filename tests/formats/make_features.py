"""`python -m tests.formats.make_features FOLDER` writes what the optional features store, into a new folder.

All of it is made under the first key of `hotels`, which a rotation then replaces.
"""

import asyncio
import json
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from a2a_proxy.store import clock
from tests.config.command import run
from tests.formats import redis_keys
from tests.formats.features import WEB, WEBHOOK, World, archive, rotate, running
from tests.formats.past import PREFIX, clock_set_back
from tests.support import websocket
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer
from tests.support.visitor import link_in
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

ROTATING = f"""store: ${{STORE}}
store_prefix: {PREFIX}
outbound: {{listen: "127.0.0.1:8081"}}
agents:
  hotels:
    did: {WEB}
    key_file: hotels.key
    targets: {{}}
"""


async def carry_a_user(world):
    assert (await world.ann().send("plan")).task == "plan"
    handle = world.planner.seen[0].headers["Trust-Context"]
    assert (await world.onward(handle).send("car")).task == "car"
    return {"handle": handle}


async def pin_tasks(world):
    for number in range(4):
        assert not (await world.caller().send(f"task {number}")).refusal
    tasks = [[seen.json["params"]["message"]["parts"][0]["text"] for seen in r.seen] for r in world.replicas]
    assert all(tasks)
    return {"replicas": dict(zip(world.addresses, tasks, strict=True))}


async def queue_a_notification(world):
    world.webhook.answer = lambda _: 503

    def add_token(body):
        body["params"]["configuration"]["taskPushNotificationConfig"]["token"] = "token-of-the-caller"

    assert (await world.caller().send("pushed", webhook=WEBHOOK, edit=add_token)).task == "pushed"
    said = b"".join(seen.body for each in world.replicas for seen in each.seen)
    path = re.search(rb"/trust-push/[\w/-]+", said)[0].decode()
    update = {"statusUpdate": {"taskId": "pushed", "status": {"state": "TASK_STATE_WORKING"}}}
    assert (await fetch(world.proxy.inbound_url + path, "POST", json=update)).status < 300
    await eventually(lambda: world.webhook.seen)
    return {"relay_path": path}


async def ask_for_consent(world):
    alice, guest, manager = world.caller(), world.guest, world.manager
    await guest.open(link := link_in(await alice.send(skill="book")))
    assert await guest.post(link, **await guest.signed(link, choice="approve", limit="50.00")) == 200
    assert not (await alice.send("booking", skill="book")).refusal

    await manager.sign_in_with_wallet(world.consent_page)
    for text in ("refund used", "refund approved"):
        assert await manager.answer(link_in(await alice.send(text))) == 200
    assert not (await alice.send("refund used")).refusal
    return {"waiting": link_in(await alice.send("refund waiting")).removeprefix(world.consent_page)}


async def meet_incidents(world):
    for path, body in (
        ("/api/blocks", {"who": did("mallory"), "reason": "a leaked key", "for": "1h"}),
        ("/api/revocations", {"user": Wallet("gone").address, "nonce": "withdrawn"}),
    ):
        assert (await world.proxy.admin(path, "POST", json=body)).status == 200
    assert (
        await Caller("nobody", world.proxy.url("hotels"), sign=UNSIGNED).send()
    ).refusal == "SIGNATURE_REQUIRED"
    return {}


async def leave_other_receipts(world):
    assert (await Caller("bob", world.proxy.url("cars"), did("cars"), "0.3").send("old")).task == "old"
    async with websocket.connect(
        world.proxy.url("tools").replace("127.0.0.1", "localhost") + "/", world.bearer
    ) as socket:
        await socket.send("ping")
        assert await socket.recv() == "ping"
    return {}


async def live(folder, scratch, store):
    """Leaves in `folder` the keys, the archive, an export and what a reader must know of the store."""
    (keys := folder / "keys").mkdir(parents=True)
    (keys / "a2a-proxy.yaml").write_text(ROTATING)
    assert run("keygen", keys / "hotels.key").exit_code == 0
    facts = {}
    async with running(World(), scratch, store, keys / "hotels.key") as world:
        for step in (
            *(carry_a_user, pin_tasks, ask_for_consent, meet_incidents, leave_other_receipts),
            queue_a_notification,
        ):
            facts |= await step(world)
    for _step in ("publish", "switch"):
        await rotate(keys, store)
    switched = {"key_file": str(keys / "hotels.v2.key"), "other_key_files": [str(keys / "hotels.key")]}
    agents = {"hotels": {"did": WEB, "targets": {}, **switched}}
    async with Proxy(scratch, {"store": store, "store_prefix": PREFIX, "agents": agents}):
        pass  # At its start, the new key signs its link to the old.
    await archive(store, folder / "archive")
    export = await asyncio.to_thread(run, "receipts", "export", "-c", world.proxy.path)
    (folder / "receipts.jsonl").write_bytes(export.stdout_bytes)
    (folder / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


async def make(folder, scratch):
    with clock_set_back():
        await live(folder / "sqlite", scratch, f"sqlite:///{scratch}/store.db")
    shutil.copy(scratch / "store.db", folder / "sqlite/store.sqlite")
    with RedisServer(scratch) as redis, clock_set_back():
        await live(folder / "redis", scratch, redis.url)
        (folder / "redis/redis.json").write_text(json.dumps(redis_keys.dump(redis.url), indent=1) + "\n")


if __name__ == "__main__":
    if (folder := Path(sys.argv[1]).absolute()).exists():
        sys.exit(f"{folder} exists, and later versions must read it as it is")
    # A reader must take the stored clock for that of another boot, even on this machine.
    with TemporaryDirectory() as scratch, patch.object(clock, "_boot", lambda: "the maker's"):
        asyncio.run(make(folder, Path(scratch)))
