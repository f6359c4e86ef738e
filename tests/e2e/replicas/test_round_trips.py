"""Replicas cost a call no more round trips to the store than one `url` does."""

import pytest

from a2a_proxy.store.redis.runner import Runner
from a2a_proxy.store.sqlite.store import SqliteStore

OF_CALLS = ("once", "owner", "replica", "receipts")


@pytest.fixture
def trips(monkeypatch):
    """Gets the kinds of keys in each pipeline that goes to Redis, and each read and write of SQLite."""
    found, run, on_thread = [], Runner.run, SqliteStore._on_thread

    def note(names):
        if kinds := {kind for kind in OF_CALLS for name in names if f"{kind}:" in name}:
            found.append(kinds)

    def to_redis(self, batch):
        note([key for job in batch for key in job.keys])
        return run(self, batch)

    def to_sqlite(self, work, batch):
        note([repr(batch)])
        return on_thread(self, work, batch)

    monkeypatch.setattr(Runner, "run", to_redis)
    monkeypatch.setattr(SqliteStore, "_on_thread", to_sqlite)
    return found


@pytest.mark.parametrize("isolated", [True, False])
async def test_pins_cost_no_round_trip(stage, agents, each_store, trips, isolated):
    async def costs(url):
        hotels = {"url": url, "callers": {"isolate_tasks": isolated}}
        alice = (await stage(agent=agents[0], hotels=hotels, outbound=False, store=each_store)).caller()
        counted = {}

        async def count(name, call):
            before, reply = len(trips), await call
            assert not reply.refusal
            counted[name] = len(trips) - before
            return reply

        begun = await count("new", alice.send("ask"))
        await count("task", alice.send("done", task=begun.task, context=begun.context))
        await count("context", alice.send(context=begun.context))
        await count("get", alice.call("get", begun.task))
        await count("chosen", alice.stream("stream", context="chosen"))
        return counted

    usual = await costs(agents[0].url)
    assert all(usual.values()) and not any("replica" in kinds for kinds in trips)

    replicated = await costs([each.url for each in agents])

    more = {name: count - usual[name] for name, count in replicated.items() if count != usual[name]}
    if each_store:
        assert not more
    else:  # SQLite's reads are apart from its writes, so a pin that no owner is read with takes one.
        assert more == dict.fromkeys(["chosen"] if isolated else ["task", "context", "get", "chosen"], 1)
