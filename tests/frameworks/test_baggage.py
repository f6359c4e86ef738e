"""Whether a framework's agent passes each call's own user on, as the table in docs/baggage.md says."""

import asyncio
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from tests.e2e.policy.issuer import Issuer
from tests.frameworks.catalog import SERVERS
from tests.frameworks.programs import FOLDER, Server
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

DOCS = (Path(__file__).parents[2] / "docs/baggage.md").read_text()
USERS = [f"user{number}" for number in range(5)]
LARGE = {"padding": "x" * 200_000}  # Past the 64 KiB at which uvicorn pauses its reading.

# Each row of the table, with the environment and the program that stand for it.
ROWS = {
    "Google ADK": ("adk", "planner"),
    "Strands": ("strands", "planner"),
    "Microsoft Agent Framework": ("microsoft", "planner"),
    "LangGraph": ("langgraph", "planner"),
    "CrewAI": ("crewai", "planner"),
    "Mastra": ("mastra", "planner"),
    "a2a-sdk, Python": ("adk", "sdk_planner"),
    "@a2a-js/sdk": ("mastra", "sdk_planner"),
}
COLUMNS = {
    "plain": {},
    "instrumented": {"instrumented": True},
    "edited": {"variables": {"EDITED": "1"}},
}
CHOSEN = {framework.name: framework for framework in SERVERS}


class Trip:
    """Users call a framework's planner, which calls hotels. Both are behind one proxy."""

    def __init__(self, issuer, proxy, hotels, version):
        self._issuer, self._proxy, self._hotels, self._version = issuer, proxy, hotels, version

    async def ask(self, user, turn, operation="send", **options):
        token = {"Authorization": f"Bearer {self._issuer.token(sub=user)}"}
        caller = Caller(user, self._proxy.url("planner"), "", self._version, sign=UNSIGNED, headers=token)
        return await caller.call(operation, text=f"Any rooms in {user}_{turn}?", **options)

    def told(self, user, turn):
        """The user whom hotels was given with that question, or what happened instead."""
        seen = [each for each in self._hotels.seen if f"{user}_{turn}?".encode() in each.body]
        return seen[0].headers.get("Trust-User", "#nobody").partition("#")[2] if seen else "no call"


@pytest.fixture
async def trip(start, tmp_path, model, agent):
    async def trip(row, instrumented=False, variables=None):
        name, role = ROWS[row]
        framework = (
            CHOSEN[name] if role == "planner" else replace(CHOSEN[name], path="", card="", serves=("1.0",))
        )
        issuer, port = await start(Issuer()), free_port()
        planner = {
            "url": f"http://127.0.0.1:{port}{framework.path}",
            "callers": {"accept": ["jwt"], "jwt": issuer.settings | {"users": True}},
            "targets": {"pass_user": [did("hotels")]},
        }
        hotels = {"url": agent.url, "users": {"vouched_by": [did("planner")]}}
        proxy = Proxy(tmp_path, {"agents": {"planner": planner, "hotels": hotels}})
        proxy.registry = [{"did": did("hotels"), "name": "hotels", "url": proxy.url("hotels")}]
        variables = {"PEER": proxy.via("planner", f"/did/{did('hotels')}"), **(variables or {})}
        server = Server(
            framework, tmp_path, model, role, port=port, instrumented=instrumented, variables=variables
        )
        running.callback(server.stop)
        await server.reset()
        await start(proxy)
        return Trip(issuer, proxy, agent, framework.serves[-1])

    with ExitStack() as running:
        yield trip


def documented(row, column):
    cells = re.search(rf"^\| {re.escape(row)} \|(.*)\|$", DOCS, re.MULTILINE)[1].split("|")
    return cells[list(COLUMNS).index(column)].partition(":")[0].strip()


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("row", [row for row, (name, _) in ROWS.items() if name in CHOSEN])
async def test_each_call_has_its_own_user_or_none(trip, row, column):
    trip = await trip(row, **COLUMNS[column])

    async def converse(user):
        context = (await trip.ask(user, 1, metadata=LARGE)).context
        await trip.ask(user, 2, "stream", context=context)
        await trip.ask(user, 3, context=context, wait=False)
        await eventually(lambda: trip.told(user, 3) != "no call", timeout=90)

    await asyncio.gather(*map(converse, USERS))

    told = {(user, turn): trip.told(user, turn) for user in USERS for turn in (1, 2, 3)}
    passes = {"Yes": True, "No": False}[documented(row, column)]
    assert told == {(user, turn): user if passes else "nobody" for user, turn in told}


@pytest.mark.skipif("adk" not in CHOSEN, reason="it runs in ADK's environment")
async def test_a_large_call_leaves_its_user_to_no_other(trip):
    """Uvicorn runs a connection's later calls in the context of a large one, so the proxy must close it."""
    trip = await trip("Google ADK", instrumented=True)

    await trip.ask("ann", 1, metadata=LARGE, wait=False)  # Nobody sees its task end, so its handle lives on.
    await trip.ask("bob", 1)

    assert trip.told("bob", 1) == "bob"


def test_the_documented_lines_are_the_tested_ones():
    programs = [path for kind in ("*planner*", "trust*") for path in FOLDER.glob(f"*/{kind}")]
    tested = {line.strip() for path in programs for line in path.read_text().splitlines()}
    blocks = re.findall(r"^```(?:python|js)\n(.*?)^```", DOCS, re.MULTILINE | re.DOTALL)
    lines = {
        line.strip() for block in blocks for line in block.splitlines() if not line.startswith(("#", "//"))
    }

    assert lines
    assert lines - tested == set()
