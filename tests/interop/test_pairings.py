"""Every official client holds a conversation with every official agent, in each form that either speaks.

A form is a version and a binding. Where the two share one, whatever works directly works through two proxies.
Where they share none, either proxy translates.
"""

from contextlib import AsyncExitStack
from itertools import product

import grpc
import pytest
import pytest_asyncio

from a2a_proxy.receipts.model import ANSWERED
from tests.interop.conversation import FILE, RESULTS
from tests.interop.sdks import FORMS, Clients, agent_of
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import HTTP_PAIRS, did
from tests.support.scene import stage
from tests.support.service import Service

pytestmark = pytest.mark.asyncio(loop_scope="module")

CLIENTS = [(sdk, form) for sdk, forms in FORMS.items() for form in forms]
NARROW_AGENTS = [(sdk, (form,)) for sdk, form in CLIENTS]
WIDE_AGENTS = [(sdk, tuple(forms)) for sdk, forms in FORMS.items()]

SIDES = ("inbound", "outbound")
UNTRANSLATED = {side: {(None, None)} for side in SIDES}
PROTOBUF_03 = [("0.3", "HTTP+JSON"), ("0.3", "GRPC")]
GRPC_SERVICES = {"1.0": "lf.a2a.v1.A2AService", "0.3": "a2a.v1.A2AService"}

# The steps that fail between two SDKs with no proxy, by form, client and agent.
# docs/compatibility.md gives the causes.
ERRORS, PUSH = {"unknown", "finished"}, {"set_push", "get_push", "list_push"}
SDK_FAULTS = {
    ("0.3", "HTTP+JSON"): {
        ("python", "python"): ERRORS,
        ("python", "js-1.3"): ERRORS | PUSH | {"file"},
        ("python", "js-0.3"): ERRORS | {"file"},
        ("js-1.3", "python"): ERRORS | PUSH | {"file"},
        ("js-1.3", "js-0.3"): PUSH,
        ("js-0.3", "python"): ERRORS | PUSH | {"file"},
        ("js-0.3", "js-0.3"): PUSH,
    },
    ("0.3", "GRPC"): {
        ("python", "js-1.3"): {"file"},
        ("python", "js-0.3"): ERRORS | {"file"},
        ("js-1.3", "python"): ERRORS | {"file"},
        ("js-1.3", "js-0.3"): ERRORS,
        ("js-0.3", "python"): {"file"},
    },
}


class Venue(Service):
    """An agent, and the pairs of proxies in front of it, which start when a test first needs them."""

    def __init__(self, sdk, forms, clients, directory):
        self.sdk, self.forms, self.agent = sdk, forms, agent_of(sdk, forms)
        self._clients, self._directory = clients, directory
        self._running, self._scenes = AsyncExitStack(), {}

    async def start(self):
        await self._running.enter_async_context(self.agent)

    async def stop(self):
        await self._running.aclose()

    def sdk_faults(self, client):
        sdk, form = client
        return SDK_FAULTS.get(form, {}).get((sdk, self.sdk), set())

    def lost_in_translation(self, client, translator):
        """The SDKs disagree on 0.3's protobuf, and a proxy that cannot tell them apart writes for Python."""
        (sdk, form), [own] = client, self.forms
        js_client, js_agent = sdk != "python" and form in PROTOBUF_03, self.sdk != "python"
        if own in PROTOBUF_03:
            file_differs = js_client != js_agent
        else:  # A caller is known by its User-Agent, which on gRPC only the first proxy sees.
            file_differs = js_client and form[1] == "GRPC" and translator == "inbound"
        push_differs = (self.sdk, own) == ("js-1.3", ("0.3", "HTTP+JSON"))
        return ({"file"} if file_differs else set()) | (PUSH if push_differs else set())

    async def converse(self, client, url, caller):
        """Returns what each step that went wrong gave. The agent must see `caller` in every call."""
        sdk, form = client
        await self.agent.received()
        results = await self._clients.converse(sdk, url, form, webhook=f"{self.agent.url}/hook")
        received = await self.agent.received()
        assert set(received["callers"]) == {caller}, results
        if results["file"] == RESULTS["file"] and received["files"] != [FILE]:
            results["file"] = f"the agent got {received['files']}"
        return {step: results[step] for step in RESULTS if results[step] != RESULTS[step]}

    async def through_proxies(self, client, translator=None):
        """Returns the same, and what each proxy logged that it translated the answered calls from and to."""
        scene = await self._scene(translator)
        proxies = {"inbound": scene.inbound, "outbound": scene.outbound}
        for proxy in proxies.values():
            proxy.logs.clear()
        wrong = await self.converse(client, scene.via("alice"), did("alice"))
        return wrong, {side: _translations(proxy) for side, proxy in proxies.items()}

    async def _scene(self, translator):
        if translator not in self._scenes:
            self._scenes[translator] = await stage(
                self._running.enter_async_context,
                self._directory,
                agent=self.agent,
                hotels={"translate": translator == "inbound", "webhooks": {"allow": ["127.0.0.1"]}},
                targets={"translate": translator == "outbound"},
                scores={"alice": 90},
                grpc=True,
            )
        return self._scenes[translator]


def _translations(proxy):
    calls = [line for line in proxy.logs if line["event"] == "call" and line["outcome"] == ANSWERED]
    return {(line.get("translated_from"), line.get("translated_to")) for line in calls}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def visit(tmp_path_factory):
    """`await visit(agent)` gives its venue, which stays up until a test asks for another."""
    async with Clients() as clients, AsyncExitStack() as running:
        venues = {}

        async def visit(agent):
            if agent not in venues:
                venues.clear()
                await running.aclose()
                venue = Venue(*agent, clients, tmp_path_factory.mktemp("venue"))
                venues[agent] = await running.enter_async_context(venue)
            return venues[agent]

        yield visit


def name(agent):
    sdk, forms = agent
    return "-".join([sdk, *(forms[0] if len(forms) == 1 else ["all"])])


def pairings(agents, *, sharing):
    cases = [
        pytest.param(agent, (sdk, form), id=f"{name((sdk, [form]))}-to-{name(agent)}")
        for agent, (sdk, form) in product(agents, CLIENTS)
        if (form in agent[1]) == sharing
    ]
    return pytest.mark.parametrize(("agent", "client"), cases)


@pairings(WIDE_AGENTS + NARROW_AGENTS, sharing=True)
async def test_a_shared_form(visit, agent, client):
    """Before an agent with one form, a proxy that could translate must not."""
    venue = await visit(agent)

    wrong = await venue.converse(client, f"{venue.agent.url}/", None)
    assert wrong.keys() == venue.sdk_faults(client), wrong

    for translator in SIDES if agent in NARROW_AGENTS else [None]:
        wrong, translations = await venue.through_proxies(client, translator)
        assert wrong.keys() <= venue.sdk_faults(client), (translator, wrong)
        assert translations == UNTRANSLATED


@pytest.mark.parametrize("translator", SIDES)
@pairings(NARROW_AGENTS, sharing=False)
async def test_translated(visit, agent, client, translator):
    venue = await visit(agent)

    wrong, translations = await venue.through_proxies(client, translator)

    assert wrong.keys() == venue.lost_in_translation(client, translator), wrong
    assert translations == UNTRANSLATED | {translator: {(" ".join(client[1]), " ".join(venue.forms[0]))}}


@pytest.mark.parametrize("agent", NARROW_AGENTS, ids=name)
async def test_an_agent_with_one_form_serves_no_other(visit, agent):
    venue, served = await visit(agent), []
    for form in HTTP_PAIRS:
        if b"echo: hello" in (await Caller("alice", venue.agent.url, "", *form, sign=UNSIGNED).send()).body:
            served.append(form)
    async with grpc.aio.insecure_channel(venue.agent.grpc_address) as channel:
        for version, service in GRPC_SERVICES.items():
            if await channel.unary_unary(f"/{service}/GetTask")(b"").code() != grpc.StatusCode.UNIMPLEMENTED:
                served.append((version, "GRPC"))

    assert tuple(served) == venue.forms
