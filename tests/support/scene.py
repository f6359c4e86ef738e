"""The commonest scene: the agent `hotels` behind an inbound proxy, and alice and bob behind an outbound one.

async def test_a_low_score_is_refused(stage):
    scene = await stage(hotels={"callers": {"min_trust": 50}})

    assert (await scene.caller("alice").send("hello")).state == "completed"
    assert (await scene.caller("bob").send("hello")).refusal == "TRUST_SCORE_BELOW_THRESHOLD"
    assert len(scene.agent.seen) == 1
"""

from dataclasses import dataclass
from typing import Any

from tests.support.agent import Agent
from tests.support.caller import UNSIGNED, Caller
from tests.support.client import Client
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.relay import Relay

SCORES = {"alice": 90, "bob": 40}


@dataclass
class Scene:
    agent: Any
    inbound: Proxy
    outbound: Proxy | None
    relay: Relay | None
    start: Any

    @property
    def url(self):
        """Of hotels, at the inbound proxy."""
        return self.inbound.url("hotels")

    @property
    def did(self):
        return self.inbound.did("hotels")

    @property
    def registry(self):
        """The registry file's entries by name. After a change, reload the proxies that should see it."""
        return {entry["name"]: entry for entry in self.inbound.registry}

    def via(self, name="alice"):
        """The base URL at which `name` reaches hotels through both proxies."""
        return self.outbound.via(name, f"/did/{self.did}/")

    def caller(self, name="alice", version="1.0", binding="JSONRPC", **options):
        """A raw caller that signs for itself, straight to the inbound proxy. Any name will do."""
        return Caller(name, self.url, self.did, version, binding, **options)

    def local(self, name="alice", version="1.0", binding="JSONRPC", **options):
        """A raw caller that signs nothing, through both proxies."""
        return Caller(name, self.via(name), self.did, version, binding, sign=UNSIGNED, **options)

    async def client(self, name="alice", version="1.0", binding="JSONRPC", *, headers=None):
        """The official client, through both proxies."""
        token = self.outbound.token(name)
        usual = {"Trust-Token": token} if token and binding == "GRPC" else {}  # gRPC has no path to hold it
        return await self.start(Client(self.via(name), version, binding, headers=usual | (headers or {})))


async def stage(
    start,
    directory,
    *,
    agent=None,
    hotels=None,
    targets=None,
    scores=SCORES,
    inbound=None,
    outbound=None,
    store=None,
    relay=False,
    grpc=False,
    process=False,
):
    """Starts the scene.

    agent: anything running that has a `url`; by default a new `Agent`
    hotels, targets: the config of that agent, and the `targets` of each caller
    scores: the callers that are registered and have an outbound proxy, with their scores or None
    inbound, outbound: more config for either proxy; `outbound=False` leaves that one out
    store: a Redis URL, or None for SQLite. The proxies never share data
    relay: puts a `Relay` between the proxies
    """
    agent = agent or await start(Agent())
    relay = await start(Relay()) if relay else None
    registry = [_entry(name, score) for name, score in scores.items()]

    def proxy(config, more):
        config |= {"store": store} if store else {}
        config |= {"network": {"allow": ["127.0.0.0/8"]}} if grpc else {}  # its port is another origin
        return Proxy(directory, merged(config, more or {}), registry=registry, grpc=grpc, process=process)

    behind_relay = {"inbound": {"public_url": relay.url}} if relay else {}
    receiver = proxy({"agents": {"hotels": {"url": agent.url, **(hotels or {})}}, **behind_relay}, inbound)
    url = receiver.url("hotels")
    if relay:
        relay.to, url = receiver.inbound_url, url.replace(receiver.inbound_url, relay.url)
    registry.append(_entry("hotels", 95, did=receiver.did("hotels"), url=url, capabilities=["hotel-booking"]))
    await start(receiver)

    sender = None
    if outbound is not False:
        sender = await start(
            proxy({"agents": {name: {"targets": dict(targets or {})} for name in scores}}, outbound)
        )
    return Scene(agent, receiver, sender, relay, start)


def _entry(name, score, **fields):
    return {"did": did(name), "name": name, **({} if score is None else {"trust_score": score}), **fields}
