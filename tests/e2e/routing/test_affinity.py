"""A conversation stays with its agent, and only a new one goes to the next candidate."""

import asyncio
import sys
from collections import Counter
from uuid import uuid4

import pytest

from a2a_proxy.pipeline.routing import by_capability as capability
from tests.e2e.routing.market import CAPABILITY, chosen, task
from tests.support.agent import Agent
from tests.support.client import Client, state
from tests.support.names import did
from tests.support.relay import Relay
from tests.support.service import Service
from tests.support.stub import Stub
from tests.support.waiting import eventually


async def test_a_conversation_outlasts_replicas_a_restart_and_a_better_agent(market, start, redis_url):
    await market.add("hotels", 70, Agent(), guard={})
    balancer = await start(Relay())
    first = await market.open(store=redis_url, process=True, outbound={"public_url": balancer.url})
    second = await start(first.replica())
    balancer.to = first.outbound_url
    alice = await start(Client(balancer.url + CAPABILITY))

    asked = await alice.send("ask")
    ids = {"task_id": asked.id, "context_id": asked.context_id}
    await market.add("better", 99, Agent("better"), guard={})
    for replica in (first, second):
        await market.refresh(replica)
    balancer.to = second.outbound_url
    again = await alice.send("a window seat", **ids)
    await first.kill()
    await first.start()
    balancer.to = first.outbound_url
    done = await alice.send("done", task_id=asked.id)
    sequel = await alice.send("hello", context_id=asked.context_id)

    assert [state(each) for each in (asked, again, done)] == ["input-required", "input-required", "completed"]
    assert (done.id, sequel.context_id, market.calls()) == (asked.id, asked.context_id, {"hotels": 4})
    await alice.send("a new conversation")
    assert market.calls() == {"hotels": 4, "better": 1}


async def test_every_id_leads_back_to_its_agent(three, each_store):
    three.agents["best"].handler = lambda _: task()
    await three.open(store=each_store)
    alice = three.alice()
    await alice.send()
    await three.add("better", 99)
    await three.refresh()

    for operation in ("send", "get", "cancel", "subscribe", "list_push"):
        assert chosen(await alice.call(operation, "t1")) == "best", operation
    assert chosen(await alice.send(context="c1")) == "best"
    assert chosen(await alice.send(referenceTaskIds=["unknown", "t1"])) == "best"
    assert chosen(await alice.send(context="t1")) == "better"


async def test_two_agents_that_use_the_same_task_id(three):
    three.agents["best"].handler = lambda _: task(task="1", context="first")
    await three.open()
    await three.alice().send()
    await three.add("better", 99, Stub(lambda _: task(task="1", context="second")))
    await three.refresh()
    await three.alice().send()

    assert chosen(await three.alice().send(task="1", context="first")) == "best"
    assert chosen(await three.alice().send(task="1", context="second")) == "better"


async def test_a_conversation_that_has_begun_never_moves(three):
    three.agents["best"].handler = lambda _: task()
    await three.open({"min_trust": 20})
    alice = three.alice()
    await alice.send()

    async def refusals():
        return {(await alice.send(**ids)).refusal for ids in ({"task": "t1"}, {"context": "c1"})}

    await three.agents["best"].stop()
    assert await refusals() == {"AGENT_UNREACHABLE"}
    three.entries["best"]["trust_score"] = 10
    await three.refresh()
    assert await refusals() == {"TRUST_SCORE_BELOW_THRESHOLD"}
    del three.entries["best"]
    await three.refresh()
    assert (await refusals(), three.calls()) == ({"AGENT_NOT_FOUND"}, {"best": 1})


@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_a_dead_agent_is_passed_over_for_a_while(three, monkeypatch, operation):
    await three.open()
    alice, best = three.alice(), three.agents["best"]
    await alice.send()

    await best.stop()
    assert chosen(await alice.call(operation, context="named by the caller")) == "good"
    await best.start()
    assert chosen(await alice.call(operation)) == "good"

    now = capability.monotonic
    monkeypatch.setattr(capability, "monotonic", lambda: now() + capability.PASS_OVER_SECONDS)
    assert chosen(await alice.call(operation)) == "best"


async def test_with_all_dead_the_refusal_says_that_nothing_was_sent(three):
    await three.open()
    for name, agent in three.agents.items():
        await three.alice(name).send()
        await agent.stop()

    reply = await three.alice().send()

    assert reply.refusal == "AGENT_UNREACHABLE" and "Nothing was sent" in reply.error["message"]


async def test_a_call_that_was_sent_goes_to_nobody_else(three):
    await three.open()
    alice, best = three.alice(), three.agents["best"]

    best.handler = lambda request: request.transport.abort()
    assert ((await alice.send()).refusal, three.calls()) == ("OUTCOME_UNKNOWN", {"best": 1})

    best.handler = lambda _: asyncio.Event().wait()
    reply = await alice.send(headers={"Trust-Timeout": "200"})
    assert (reply.refusal, list(three.calls())) == ("AGENT_TIMEOUT", ["best"])


class AgentProcess(Service):
    async def start(self):
        command = sys.executable, "-m", "tests.support.agent"
        self.process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        self.url = (await self.process.stdout.readline()).decode().strip()

    async def stop(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()


@pytest.mark.parametrize("victim", ["agent", "proxy"])
async def test_the_best_of_three_is_killed_under_load(market, victim):
    await market.add(
        "best", 90, AgentProcess() if victim == "agent" else Agent(), guard={"process": victim == "proxy"}
    )
    for name, score in (("good", 70), ("fair", 50)):
        await market.add(name, score, Agent(name), guard={})
    await market.open({"require_proof": True})
    before, after, dead = {}, {}, False

    async def converse(operation):
        while len(after) < 100:
            message, replies = uuid4().hex, after if dead else before
            replies[message] = await market.alice().call(operation, messageId=message)

    load = asyncio.gather(*map(converse, ["send", "stream"] * 4))
    await eventually(lambda: len(before) >= 50)
    await (market.agents["best"].stop() if victim == "agent" else market.guards["best"].kill())
    dead = True
    await load

    assert {(chosen(reply), reply.state) for reply in after.values()} == {("good", "completed")}
    assert all(reply.info["responseVerified"] for reply in after.values())
    failed = [reply for reply in before.values() if reply.error]
    assert len(failed) <= 8 and all("OUTCOME_UNKNOWN" in reply.error["message"] for reply in failed), failed
    moved = Counter(seen.message for seen in market.agents["good"].seen)
    assert set(moved.values()) == {1} and not market.agents["fair"].seen
    assert moved.keys() == {
        m for m, reply in (before | after).items() if reply.info["agentDid"] == did("good")
    }
    if victim == "proxy":  # its agent lives to tell what it saw
        reached = Counter(seen.message for seen in market.agents["best"].seen if seen.message)
        assert set((reached + moved).values()) == {1}
