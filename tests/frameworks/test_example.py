"""Runs examples/carry-the-user as a reader would, and then brings fifty users to it at once."""

import asyncio
import json
import os
import re
import runpy
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

import pytest

from a2a_proxy.crypto import jws, proof
from a2a_proxy.crypto.keys import Key
from tests.frameworks.catalog import SERVERS
from tests.frameworks.programs import ENVIRONMENTS, QUIET
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.skipif("adk" not in map(str, SERVERS), reason="the example needs ADK"),
    pytest.mark.timeout(600),
]

EXAMPLE = Path(__file__).parents[2] / "examples/carry-the-user"
PARTIES = "planner", "hotels", "payments"
USERS = [f"user{number}" for number in range(50)]
PORTS = 48

sign_in = runpy.run_path(EXAMPLE / "user.py")["sign_in"]


class Example:
    """What `run.sh --keep` has printed, and left running."""

    def __init__(self, story, base):
        self.story, self._base = story, base
        self.issuer = re.search(r"ISSUER=(\S+)", story)[1]
        self.folder = Path(re.search(r"Logs and receipts: (.*)", story)[1])
        self.keys = {
            party: Key(bytes.fromhex((self.folder / f"{party}.key").read_text())) for party in PARTIES
        }

    def name(self, user):
        return f"jwt:{self.issuer}#{user}"

    def url(self, party, offset=1):
        """By default, that of the balancer before the party's inbound listeners."""
        return f"http://127.0.0.1:{self._base + 12 * (PARTIES.index(party) + 1) + offset}"

    def lines(self, file):
        return [json.loads(line) for line in (self.folder / file).read_text().splitlines()]

    def calls(self, party):
        """The log lines of the party's calls, each with the replica that wrote it."""
        logs = {replica: self.lines(f"{party}-proxy-{replica}.log") for replica in (1, 2)}
        return [line | {"replica": n} for n, log in logs.items() for line in log if line["event"] == "call"]

    def export(self, party):
        store = f"redis://127.0.0.1:{self._base + 1}/{PARTIES.index(party) + 1}"
        agent = {"key_file": f"{party}.key", "targets": {}}
        config = {"store": store, "outbound": {"listen": "127.0.0.1:8081"}, "agents": {party: agent}}
        (path := self.folder / "audit.yaml").write_text(json.dumps(config))
        (export := self.folder / f"{party}.jsonl").write_text(command("receipts", "export", "-c", path))
        return export

    async def last_receipt(self, party, user):
        """Of a call that the party received for the user."""
        query = urlencode({"user": self.name(user), "outcome": "ANSWERED"})
        receipts = (await fetch(f"{self.url(party, 8)}/api/receipts?{query}")).json["items"]
        return next(each for each in receipts if each["action"] == "a2a_receive" and "call_proof" in each)


def command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "a2a_proxy", *arguments], text=True)


@pytest.fixture(scope="module")
def example(tmp_path_factory, model):
    home, base = tmp_path_factory.mktemp("example"), free_ports(PORTS)
    environment = {
        **QUIET,
        "OTEL_SDK_DISABLED": "false",
        "ADK_VENV": str(ENVIRONMENTS / "adk"),
        "BASE_PORT": str(base),
        "HOME": str(home),
        "TMPDIR": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HTTP_PROXY": model.url,
        "HTTPS_PROXY": model.url,
        "NO_PROXY": "127.0.0.1",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [EXAMPLE / "run.sh", "--keep"], env=environment, start_new_session=True, **pipes
    ) as script:
        try:
            story = ""
            while "Ctrl-C" not in story:
                line = script.stdout.readline()
                assert line, story
                story += line
            yield Example(story, base)
        finally:
            os.killpg(script.pid, signal.SIGINT)  # as a terminal does
    with pytest.raises(ProcessLookupError):
        os.killpg(script.pid, 0)


def free_ports(count):
    """Returns the first of so many in a row."""
    ports = [free_port() for _ in range(count)]
    return ports[0] if ports == list(range(ports[0], ports[0] + count)) else free_ports(count)


def test_the_agents_know_nothing_of_the_proxy():
    code = "".join(path.read_text() for path in (EXAMPLE / "agents").glob("*.py"))

    assert "LlmAgent" in code
    assert re.findall(r"(?i)proxy|trust|header|baggage|telemetry|httpx|context", code) == []


def test_the_story(example):
    story = example.story

    assert re.findall(r"(\w+) is told: The room is booked and paid", story) == ["ann", "bob"]
    assert re.findall(r'(\w+)","Trust-User":"jwt:\S+#(\w+)","Trust-Via":"(.*)"', story) == [
        ("Lisbon", "ann", "<planner>, <hotels>"),
        ("Oslo", "bob", "<planner>, <hotels>"),
    ]
    assert "bob is refused: TASK_NOT_FOUND" in story
    assert re.findall(r"(\w+ -> \w+) +ann .* proved", story) == ["planner -> hotels", "hotels -> payments"]


async def test_fifty_users_at_once(example):
    tokens = await asyncio.gather(*(sign_in(example.issuer, user) for user in USERS))
    callers = {
        user: Caller(
            user, example.url("planner"), sign=UNSIGNED, headers={"Authorization": f"Bearer {token}"}
        )
        for user, token in zip(USERS, tokens, strict=True)
    }

    tasks = await asyncio.gather(*(converse(user, callers[user]) for user in USERS))

    check_what_payments_saw(example)
    check_replicas(example)
    check_trees(example)
    await check_apart(callers, dict(zip(USERS, tasks, strict=True)))
    for sender, receiver in (("planner", "hotels"), ("hotels", "payments")):
        theirs = {user: await example.last_receipt(receiver, user) for user in USERS}
        hops = {user: Hop(example.keys[sender], example.url(receiver), each) for user, each in theirs.items()}
        await check_apart(hops, {user: (each["task"], each["context"]) for user, each in theirs.items()})


async def converse(user, caller):
    """Three turns in one context. Half of the users stream their first, and half their second."""
    first, second = ("send", "stream") if USERS.index(user) % 2 else ("stream", "send")
    # A body this large makes uvicorn hand its baggage to the connection's next call, if there were one.
    reply = await caller.call(first, text=f"{user} 1", metadata={"padding": "x" * 200_000})
    task, context = reply.task, reply.context
    assert reply.state == "completed", reply
    reply = await caller.call(second, text=f"{user} 2", context=context)
    assert reply.state == "completed", reply
    later = (await caller.send(f"{user} 3", context=context, wait=False)).task

    async def is_done():
        await asyncio.sleep(3)  # Fifty eager pollers would starve the agents.
        return (await caller.call("get", later)).state not in ("submitted", "working")

    await eventually(is_done, timeout=300)
    return task, context


def check_what_payments_saw(example):
    via = f"{example.keys['planner'].did}, {example.keys['hotels'].did}"
    saw = [line for line in example.lines("payments-saw.jsonl") if not line["text"].startswith("A room")]

    assert sorted((line["text"], line["Trust-User"], line["Trust-Via"]) for line in saw) == sorted(
        (f"{user} {turn}", example.name(user), via) for user in USERS for turn in (1, 2, 3)
    )


def check_replicas(example):
    """Each replica has honoured handles that the other gave out."""
    for party in ("planner", "hotels"):
        calls = example.calls(party)
        arrived = {line["txn"]: line["replica"] for line in calls if line["side"] == "inbound"}
        ways = Counter(
            (arrived[line["txn"]], line["replica"]) for line in calls if line["side"] == "outbound"
        )
        assert ways[1, 2] and ways[2, 1], ways
    assert {line["replica"] for line in example.calls("payments")} == {1, 2}


def check_trees(example):
    trees = map(
        json.loads, command("receipts", "trace", "--json", *map(example.export, PARTIES)).splitlines()
    )
    planner, hotels, payments = (example.keys[party].did for party in PARTIES)
    shapes = Counter(
        tuple((call["depth"], call["callee"], call["user"], call["verdict"]) for call in tree["calls"])
        for tree in trees
    )
    for user in map(example.name, USERS):
        whole = (0, planner, user, "word"), (1, hotels, user, "proved"), (2, payments, user, "proved")
        assert shapes[whole] == 3


async def check_apart(callers, ids):
    """Each user reaches their own task, and neither the task nor the context of the next user."""

    async def probe(user, other):
        caller, (task, context) = callers[user], ids[other]
        assert (await caller.call("get", ids[user][0])).state == "completed"
        for reply in (
            await caller.call("get", task),
            await caller.call("cancel", task),
            await caller.call("subscribe", task),
            await caller.call("send", context=context),
        ):
            assert reply.refusal == "TASK_NOT_FOUND", reply

    await asyncio.gather(*map(probe, USERS, [*USERS[1:], USERS[0]]))


class Hop:
    """Calls as an agent's proxy did for one user, with its key and the chain that a receipt has kept."""

    def __init__(self, key, url, receipt):
        self._key, self._caller = key, Caller("hop", url)
        self._chain = receipt["user_chain"]
        earlier = jws.parse(receipt["call_proof"], proof.CALL).claims
        self._claims = {name: earlier[name] for name in ("iss", "aud", "sub", "txn", "chain")}

    async def call(self, operation, task=None, **options):
        request = self._caller.request(operation, task, **options)
        claims = jws.parse(request.headers["Trust-Proof"], proof.CALL).claims | self._claims
        request.headers |= {
            "Trust-Proof": jws.sign(self._key, proof.CALL, claims),
            "Trust-Chain": self._chain,
        }
        return await request.send()
