"""Three official agents with their tasks in memory, behind two proxies on one Redis. Each is a process."""

import asyncio
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.interop.sdks import JsAgent
from tests.support.client import Client, state
from tests.support.ports import free_port
from tests.support.service import Service
from tests.support.waiting import eventually

FORMS = [("1.0", "JSONRPC"), ("1.0", "HTTP+JSON"), ("0.3", "JSONRPC"), ("1.0", "GRPC")]
AT_ONCE = 8


class AgentProcess(Service):
    def __init__(self):
        self._ports = free_port(), free_port()
        self.name = f"127.0.0.1:{self._ports[0]}"

    async def start(self):
        command = sys.executable, "-m", "tests.support.agent", *map(str, self._ports)
        self._process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        assert await self._process.stdout.readline()

    async def stop(self):
        """As `kill -9`."""
        if self._process.returncode is None:
            self._process.kill()
            await self._process.wait()


@dataclass
class Conversation:
    """Three turns and a read, through each proxy in turn. Its calls share a request id, for the logs."""

    id: str
    error: str = ""
    answered: list = field(default_factory=list)

    async def hold(self, one, other):
        one.headers["X-Request-Id"] = other.headers["X-Request-Id"] = self.id
        try:
            self.answered.append(state(task := await one.send("ask")))
            ids = {"task_id": task.id, "context_id": task.context_id}
            self.answered.append(state(await other.send("more", **ids)))
            self.answered.append(state(await one.send("done", **ids)))
            self.answered.append(state(await other.get(task.id)))
        except Exception as error:
            self.error = str(error)

    @property
    def is_complete(self):
        return self.answered == ["input-required", "input-required", "completed", "completed"]


@pytest.mark.timeout(300)
async def test_all_conversations_complete_and_a_killed_replica_fails_only_its_own(
    start, run_proxy, redis_url
):
    agents = await asyncio.gather(*(start(AgentProcess()) for _ in range(3)))
    hotels = {"url": [f"http://{each.name}" for each in agents], "callers": {"accept": ["anonymous"]}}
    first = await run_proxy({"store": redis_url, "agents": {"hotels": hotels}}, process=True, grpc=True)
    proxies = [first, await start(first.replica())]
    pairs = [
        [await start(Client(proxy.url("hotels"), *FORMS[n % 4])) for proxy in proxies[:: 1 if n < 4 else -1]]
        for n in range(AT_ONCE)
    ]
    numbers = count()

    async def load(held, most):
        async def caller(pair):
            while len(held) < most:
                held.append(conversation := Conversation(f"conversation-{next(numbers)}"))
                await conversation.hold(*pair)

        await asyncio.gather(*map(caller, pairs))

    def calls():
        return [line for proxy in proxies for line in proxy.logs if line["event"] == "call"]

    def replicas_of(conversation):
        """A call that is refused before it is sent has its replica as the `address`."""
        lines = [line for line in calls() if line["request_id"] == conversation.id]
        return [line.get("replica") or line.get("address") for line in lines]

    await load(calm := [], 200)
    assert Counter(each.is_complete or each.error for each in calm) == {True: 200}
    await eventually(lambda: len(calls()) == 800)
    shares = Counter(line["replica"] for line in calls())
    assert min(shares[each.name] for each in agents) > 80

    victim, running = agents[0], asyncio.create_task(load(stormy := [], 100))
    bystander = await start(Client(first.url("hotels")))
    waiting = {}
    # Each replica gets a conversation that waits for its next turn.
    while len(waiting) < 3 or len(stormy) < 30:
        task = await bystander.send("ask")
        waiting[(await first.logged(event="call", task=task.id))["replica"]] = task
    assert len(stormy) < 100, "the load ended before the kill"
    await victim.stop()
    await running
    await load(after := [], 20)

    with pytest.raises(Exception, match="AGENT_UNREACHABLE"):
        await bystander.get(waiting.pop(victim.name).id)
    assert [state(await bystander.send("done", task_id=each.id)) for each in waiting.values()] == [
        "completed"
    ] * 2
    assert all(each.is_complete for each in after)
    failed = [each for each in stormy if not each.is_complete]
    print(f"{len(failed)} of {len(stormy)} failed, and the replicas' shares were {list(shares.values())}")
    assert len(failed) <= AT_ONCE  # Only those that were under way can have been the victim's.
    for each in failed:
        await eventually(lambda each=each: len(replicas_of(each)) > len(each.answered))
        assert set(replicas_of(each)) == {victim.name}


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON", "GRPC"])
async def test_javascript_agents_keep_their_conversations_and_give_one_list(start, stage, binding):
    agents = await asyncio.gather(*(start(JsAgent("js-1.3", [("1.0", binding)])) for _ in range(2)))
    hotels = {"url": agents[1].url}
    scene = await stage(agent=agents[1], hotels=hotels, grpc=True)
    client = await scene.client("alice", "1.0", binding)
    tasks = [await client.send("ask")]  # This one gets no pin, and is at the second entry.
    await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})
    tasks += [await client.send("ask") for _ in range(9)]

    for task in tasks:
        assert state(await client.send("done", task_id=task.id)) == "completed"
    pages = [await client.list(page_size=3)]
    while pages[-1].next_page_token:
        pages.append(await client.list(page_size=3, page_token=pages[-1].next_page_token))
    assert sorted(task.id for page in pages for task in page.tasks) == sorted(task.id for task in tasks)
