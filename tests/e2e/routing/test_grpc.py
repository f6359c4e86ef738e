"""gRPC has no path, so a base URL travels as a tenant, as metadata, or as a port."""

import grpc
import pytest
from a2a import types
from a2a.compat.v0_3 import a2a_v0_3_pb2 as old

from tests.e2e.routing.market import CAPABILITY
from tests.support.agent import Agent
from tests.support.exchange import fetch
from tests.support.names import did

GOOD = f"/did/{did('good')}"


@pytest.fixture
async def two(market):
    for name, score in (("best", 90), ("good", 70)):
        await market.add(name, score, Agent(name))
    return market


async def send(address, version="1.0", tenant="", target=None):
    """Returns the refusal, if there is one."""
    fields = {"message_id": "m1", "role": "ROLE_USER"}
    if version == "1.0":
        message = {**fields, "parts": [{"text": "hi"}]}
        service, request = "lf.a2a.v1", types.SendMessageRequest(tenant=tenant, message=message)
    else:
        service, request = "a2a.v1", old.SendMessageRequest(request={**fields, "content": [{"text": "hi"}]})
    metadata = [("a2a-version", version), *([("trust-target", target)] if target else [])]
    async with grpc.aio.insecure_channel(address) as channel:
        try:
            await channel.unary_unary(f"/{service}.A2AService/SendMessage")(
                request.SerializeToString(), metadata=metadata
            )
        except grpc.aio.AioRpcError as error:
            return error.trailing_metadata()["trust-refusal"]


async def addresses(proxy, route, name="alice"):
    card = (await fetch(proxy.via(name, route.rstrip("/") + "/.well-known/agent-card.json"))).json
    listed = (each for each in card["supportedInterfaces"] if each["protocolBinding"] == "GRPC")
    return {each["protocolVersion"]: (each["url"], each.get("tenant")) for each in listed}


async def test_a_tenant_or_metadata_names_the_base(two):
    proxy = await two.open(grpc=True)
    address = proxy.config["outbound"]["grpc_listen"]

    assert (await addresses(proxy, GOOD))["1.0"] == (address, GOOD)
    assert [await send(address, tenant=GOOD), await send(address, "0.3", target=GOOD)] == [None, None]
    assert await send(address, target=CAPABILITY) is None
    assert await send(address) == "AGENT_NOT_FOUND"
    assert two.calls() == {"best": 1, "good": 2}
    assert {seen.params.tenant for seen in two.agents["good"].seen} == {""}


async def test_in_0_3_each_base_has_a_port(two):
    proxy = await two.open(grpc=True)
    good, best, again = [(await addresses(proxy, route))["0.3"][0] for route in (GOOD, CAPABILITY, GOOD)]

    assert good == again != best
    assert (await send(good, "0.3"), two.calls()) == (None, {"good": 1})
    await two.agents["best"].stop()
    assert (await send(best, "0.3"), two.calls()) == (None, {"good": 2})


async def test_a_port_never_stands_for_a_token(two):
    proxy = await two.open(agents={"alice": {"targets": {}}, "bob": {"targets": {}}}, grpc=True)
    listed = await addresses(proxy, GOOD, "bob")

    assert await send(listed["0.3"][0], "0.3") == "CREDENTIAL_INVALID"
    assert await send(listed["1.0"][0], tenant=listed["1.0"][1]) is None


async def test_a_gateway_is_named_before_the_base(two):
    proxy = await two.open(
        agents={"gate": {"gateway": True, "callers": {"accept": ["anonymous"]}}}, grpc=True
    )
    address = proxy.config["inbound"]["grpc_listen"]

    assert await send(address, "0.3", target=f"/gate{GOOD}") is None
    assert await send(address, tenant=f"/gate{CAPABILITY}") is None
    assert two.calls() == {"best": 1, "good": 1}
