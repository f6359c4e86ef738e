"""Both sides rotate their keys with `rotate`, under load, and no call is refused and no task lost.

Each side is real processes behind a round-robin balancer, and serves its own DID document through it.
"""

import asyncio
import shutil
import subprocess
import sys
from collections import Counter
from itertools import count, cycle

import pytest
import yaml

from tests.e2e.trust.audit import receipts
from tests.support import release
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.client import Client, state
from tests.support.proxy import Proxy
from tests.support.relay import Relay
from tests.support.service import HttpService
from tests.support.waiting import eventually

WORKERS = 6
CALLS_BETWEEN = 30  # This many calls end between one change to a replica and the next.


class Balancer(Relay):
    """Ends TLS, and sends each request to the next of `origins`."""

    def __init__(self, tls=None):
        super().__init__()
        HttpService.__init__(self, tls)
        self.origins, self._turns = [], count()

    @property
    def to(self):
        return self.origins[next(self._turns) % len(self.origins)]

    @to.setter
    def to(self, _):
        pass


class Side:
    """The proxies of one agent. `rotate` edits the first one's folder, from which the others get theirs."""

    def __init__(self, name, tls):
        self.name, self.front, self.local = name, Balancer(tls), Balancer()
        self.did = f"did:web:localhost%3A{self.front.port}"
        self.replicas = []

    async def open(self, start, directory, config, peer, *, replicas=2, environment=None):
        self.agent = await start(Agent(self.name))
        own = {"url": self.agent.url, "did": self.did, "path": "/", "targets": {"require_proof": True}}
        config = config | {"inbound": {"public_url": self.front.url}, "agents": {self.name: own}}
        config["outbound"] = {"public_url": self.local.url}
        registry = [{"did": peer.did, "url": peer.front.url}]
        first = Proxy(directory, config, registry=registry, process=True, environment=environment)
        self.replicas = [first, *(first.replica() for _ in range(replicas - 1))]
        self.front.origins = [each.inbound_url for each in self.replicas]
        self.local.origins = [each.outbound_url for each in self.replicas]
        await asyncio.gather(*map(start, (self.front, self.local, *self.replicas)))

    async def step(self, settle):
        """Takes the next step, one replica after the other. Each notices by itself that its files changed."""
        first, *others = self.replicas
        before = _reloads(first)
        command = sys.executable, "-m", "a2a_proxy", "rotate", "-c", first.path
        assert await (await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)).wait() == 0
        await eventually(lambda: _reloads(first) > before)
        await settle()
        for replica in others:
            await self._copy_to(replica)
            await settle()

    async def forget_old_key(self):
        """Deletes its file and restarts each replica, so that no memory of it is left either."""
        for replica in self.replicas:
            (replica.directory / f"{self.name}.key").unlink()
            await replica.runner.stop()
            await replica.runner.start()

    async def export(self):
        first = self.replicas[0]
        (file := first.directory / "export.jsonl").write_text(await receipts("export", "-c", first.path))
        return file

    async def _copy_to(self, replica):
        first, before = self.replicas[0], _reloads(replica)
        shutil.copy(first.directory / f"{self.name}.v2.key", replica.directory)
        agents = {"agents": yaml.safe_load(first.path.read_text())["agents"]}
        (draft := replica.directory / "draft").write_text(
            yaml.safe_dump(yaml.safe_load(replica.path.read_text()) | agents)
        )
        draft.replace(replica.path)
        await eventually(lambda: _reloads(replica) > before)


def _reloads(proxy):
    return sum(line["event"] == "reloaded" for line in proxy.logs)


class Conversations:
    """Official clients of one side hold conversations with the other, each under a scope of its own."""

    def __init__(self, start, here, there):
        self.calls, self._is_stopping, self._workers = 0, False, []
        self._start, self._url = start, f"{here.local.url}/did/{there.did}/"

    async def client(self, scope, *pair):
        return await self._start(Client(self._url, *pair, headers={"Trust-Scope": scope}))

    async def start(self):
        pairs = cycle([("1.0", "JSONRPC"), ("1.0", "HTTP+JSON"), ("0.3", "JSONRPC")])
        clients = [await self.client(f"user-{number}", *next(pairs)) for number in range(WORKERS // 2)]
        self._workers = [asyncio.create_task(self._converse(client)) for client in clients]

    async def stop(self):
        self._is_stopping = True
        await asyncio.gather(*self._workers)

    def check(self):
        for worker in self._workers:
            if worker.done():
                worker.result()

    async def _converse(self, client):
        while not self._is_stopping:
            task = await client.send("ask")
            more = [event async for event in client.stream("more")][-1].status_update  # The scope names it.
            done = await client.send("done")
            assert (more.task_id, done.id, state(done)) == (task.id, task.id, "completed")
            self.calls += 3


@pytest.fixture
def config(tls, redis_url):
    return {"store": redis_url, "network": {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)}}


@pytest.fixture
def sides(tls):
    return Side("travel", tls), Side("hotels", tls)


def settling(*loads):
    async def settle():
        goal = sum(load.calls for load in loads) + CALLS_BETWEEN

        def is_reached():
            for load in loads:
                load.check()
            return sum(load.calls for load in loads) >= goal

        await eventually(is_reached, timeout=60)

    return settle


@pytest.mark.timeout(400)
async def test_both_sides_over_two_replicas_each(start, tmp_path, tls, config, sides):
    """No step waits for a cache, so each replica also has to fetch the other side's document again."""
    travel, hotels = sides
    config["registry"] = {"cache": "1h"}
    await asyncio.gather(
        travel.open(start, tmp_path, config, hotels), hotels.open(start, tmp_path, config, travel)
    )
    loads = [await start(Conversations(start, *pair)) for pair in (sides, sides[::-1])]
    clients = [await load.client("patient") for load in loads]
    waiting = [await client.send("ask") for client in clients]
    streams = [(await load.client("listening")).stream("hold") for load in loads]
    for stream in streams:
        await anext(stream)
    await (settle := settling(*loads))()

    for _ in ("publish", "switch", "retire"):
        await asyncio.gather(travel.step(settle), hotels.step(settle))

    for side, stream in zip(sides[::-1], streams, strict=True):
        await side.agent.release()
        assert state([event async for event in stream][-1].status_update) == "completed"
    await asyncio.gather(*(load.stop() for load in loads))
    await asyncio.gather(*(side.forget_old_key() for side in sides))
    for client, task in zip(clients, waiting, strict=True):
        done = await client.send("done")
        assert (done.id, state(done)) == (task.id, "completed")
    retired = Caller("travel", hotels.front.url, hotels.did, did=travel.did, tls=tls)
    stored = await asyncio.gather(*(side.replicas[0].receipts(limit=1000) for side in sides))
    outcomes = Counter(each["outcome"] for of_side in stored for each in of_side)
    print(f"{sum(load.calls for load in loads)} calls under load; receipts: {dict(outcomes)}")
    assert outcomes.keys() == {"ANSWERED"}
    assert (await retired.send()).refusal == "SIGNATURE_INVALID"

    files = [await side.export() for side in sides]
    for file in files:
        assert (await receipts("verify", file)).count("Signed by") == 2
    steps = await receipts("replay", *files, "--task", waiting[0].id, "--json")
    assert [('"send":{' in step, '"receive":{' in step) for step in steps.splitlines()] == [(True, True)] * 2
    trees = (await receipts("trace", *files, "--json")).splitlines()
    assert len(trees) > CALLS_BETWEEN and all('"verdict":"proved"' in tree for tree in trees)


@pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")
async def test_with_the_release_as_its_peer_and_as_its_past(start, tmp_path, config, sides):
    """Both sides begin as the release. One is upgraded, and rotates with the waits that `rotate` asks for."""
    travel, hotels = sides
    config["registry"] = {"cache": "1s"}
    options = {"replicas": 1, "environment": release.unpack(tmp_path / "release")}
    await asyncio.gather(
        travel.open(start, tmp_path, config, hotels, **options),
        hotels.open(start, tmp_path, config, travel, **options),
    )
    out, back = Conversations(start, travel, hotels), Conversations(start, hotels, travel)
    scoped, lister = await out.client("patient"), await back.client("listing")
    task = await scoped.send("ask")
    tasks = {(await lister.send("hello")).id for _ in range(2)}
    page = await lister.list(page_size=1)

    [proxy] = travel.replicas
    await proxy.runner.stop()
    proxy.runner = type(proxy.runner)(proxy)
    await proxy.runner.start()
    settle = settling(await start(out), await start(back))

    async def wait_as_told():
        await asyncio.sleep(1)
        await settle()

    for _ in ("publish", "switch", "retire"):
        await travel.step(wait_as_told)
    await asyncio.gather(out.stop(), back.stop())
    await travel.forget_old_key()

    assert (await scoped.send("done")).id == task.id
    rest = await lister.list(page_size=1, page_token=page.next_page_token)
    assert {each.id for each in (*page.tasks, *rest.tasks)} == tasks
    command = sys.executable, "-m", "a2a_proxy", "receipts", "verify", await travel.export()
    assert await (await asyncio.create_subprocess_exec(*command, env=options["environment"])).wait() == 0
