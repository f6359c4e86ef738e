"""`python -m tests.formats.make` writes the fixtures of a new format. Those of an old one never change."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from a2a_proxy.crypto import jws, proof
from a2a_proxy.store.base import FORMAT
from tests.formats import redis_keys
from tests.formats.past import running
from tests.support.caller import ENVELOPE
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.wallet import Wallet


async def live(past):
    """Leaves one of everything in the store, and returns what a reader must know of that."""
    alice, guest, user = past.caller("alice"), past.caller("alice"), Wallet("user")
    guest.sub = "guest"
    grant = user.delegate(alice.did, "booking", limit="60.00 USD", nonce="trip")
    sent = [
        alice.request(text="booking", skill="book", delegation=grant),
        guest.request("stream", text="guest's"),
        past.caller("bob", sign=ENVELOPE).request(text="bob's"),
    ]
    for request in sent:
        assert (await request.send()).state == "input-required"
    assert (await past.caller("bob").call("get", "booking")).refusal == "TASK_NOT_FOUND"

    for revoked in ({"user": user.address, "nonce": "withdrawn"}, {"user": Wallet("gone").address}):
        assert (await past.proxy.admin("/api/revocations", "POST", json=revoked)).status == 200

    stored = past.proxy.via("hotels", f"/scopes/user:42/delegations/{did('east')}")
    assert (await fetch(stored, "PUT", json=user.delegate(past.did, nonce="kept"))).status == 204
    assert (await past.to_any_peer("user:42").send("scoped")).task == "scoped"
    assert (await past.to_any_peer().send("pinned")).task == "pinned"
    return {
        "did": past.did,
        "sub": jws.parse(past.east.seen[0].headers["Trust-Proof"], proof.CALL).claims["sub"],
        "requests": [{"headers": each.headers, "body": each.body.decode()} for each in sent],
    }


async def make(folder, scratch):
    folder.mkdir()
    _command("keygen", key := folder / "hotels.key")
    facts = {}
    async with running(scratch, f"sqlite:///{scratch}/store.db", key, best="east") as past:
        facts["sqlite"] = await live(past)
    shutil.copy(scratch / "store.db", folder / "store.sqlite")
    (folder / "receipts.jsonl").write_bytes(_command("receipts", "export", "-c", past.proxy.path))
    with RedisServer(scratch) as redis:
        async with running(scratch, redis.url, key, best="east") as past:
            facts["redis"] = await live(past)
        _write(folder / "redis.json", redis_keys.dump(redis.url))
    _write(folder / "facts.json", facts)


def _command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "a2a_proxy", *arguments])


def _write(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    if (folder := Path(__file__).parent / f"v{FORMAT}").exists():
        sys.exit(f"{folder} exists, and later versions must read it as it is")
    with TemporaryDirectory() as scratch:
        asyncio.run(make(folder, Path(scratch)))
