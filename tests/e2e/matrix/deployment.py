"""One cell of the table: the proxies of a path, an agent behind them, and callers of one binding."""

import asyncio
import json

from aiohttp import web

from tests.e2e.matrix.table import BY_CAPABILITY, GATEWAY, OUTBOUND
from tests.support.agent import Agent
from tests.support.caller import PROOF, UNSIGNED, Caller
from tests.support.grpc_calls import GrpcRelay, GrpcRequest
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.relay import Relay
from tests.support.stub import Stub, stream
from tests.support.waiting import eventually

LARGE = "x" * 200_000
CALLERS = {
    "alice": {"trust_score": 90},
    "bob": {"trust_score": 40},
    "carol": {"trust_score": 90, "status": "suspended"},
    "dave": None,  # He is not in the registry.
}


class Deployment:
    """`open` starts it. An outbound path ends at the agent's own inbound proxy, unless `guarded` is off.

    `front` is the proxy that callers reach, and `guard` is the one that has the `callers` rules.
    """

    def __init__(self, start, directory, path, binding):
        self.start, self.directory = start, directory
        self.binding, self.version = (*binding.split(), "1.0")[:2]
        self.outbound, self.gateway, self.by_capability = (
            path in kind for kind in (OUTBOUND, GATEWAY, BY_CAPABILITY)
        )
        self._is_unsigned = False
        self.agents, self.guards, self.proxies = {}, {}, []
        self.registry = {name: {"did": did(name), **entry} for name, entry in CALLERS.items() if entry}

    async def open(
        self, rules=None, targets=None, *, spare=False, guarded=None, relay=False, tenant="", **config
    ):
        """`rules` is the guarded agent's config, and `config` is more for every proxy.

        spare: adds a second agent with the capability, and a lower score
        guarded: whether a peer has a proxy of its own. By default only those of an outbound proxy have
        relay: puts a relay, `self.relay`, in front of the peer's proxy
        tenant: the one of the 1.0 interface in the agent's card
        """
        self._config = config
        has_peers = self.outbound or self.gateway
        guarded = not self.gateway if guarded is None else guarded
        for name, score in {"hotels": 95, **({"spare": 60} if spare else {})}.items():
            self.agents[name] = agent = await self.start(self._agent(name, tenant))
            url = agent.url
            if guarded:
                own = {"callers": {"accept": ["anonymous"]}} if self.gateway else rules
                url = await self._guard(name, own or {}, relay)
            entry = {"did": did(name), "url": url, "trust_score": score, "capabilities": ["booking"]}
            self.registry[name] = entry | self._protocol
        self.agent, self.guard = self.agents["hotels"], self.guards.get("hotels")
        if self.gateway:
            gate = {"gateway": True, "targets": targets or {}, **(rules or {})}
            self.guard = await self._proxy({"agents": {"gate": gate}})
        elif has_peers:
            await self._proxy({"agents": {name: {"targets": targets or {}} for name in CALLERS}})
        self.front = self.proxies[-1]

    async def reload(self, rules=None, targets=None, **config):
        """Changes the settings that `open` was given. The proxies also read `registry` again."""
        for proxy in self.proxies:
            changes = {} if proxy is not self.guard else {self._guarded_name: rules or {}}
            if proxy is self.front and targets:
                callers = CALLERS if self.outbound else ["gate"]
                changes = merged(changes, {name: {"targets": targets} for name in callers})
            proxy.registry = list(self.registry.values())
            await proxy.reload({"agents": changes, **config})

    def request(self, operation="send", task=None, *, name="alice", sign=PROOF, query="", **options):
        """A request that is ready to send. The options are those of `Caller.request`, and `tenant`."""
        tenant, audience = options.pop("tenant", ""), did(self._guarded_name)
        base = "/capability/booking" if self.by_capability else f"/did/{did('hotels')}"
        if self.outbound:
            url, target, sign = self.front.via(name, base), base, UNSIGNED
        elif self.gateway:
            url, target = self.front.url("gate") + base, "/gate" + base
        else:
            url, target = self.front.url("hotels"), "/hotels"
        caller = Caller(
            name, url, audience, self.version, "HTTP+JSON" if self._has_paths else "JSONRPC", sign=sign
        )
        headers = options.pop("headers", {})
        if tenant and not self._has_paths:
            options["params"] = {"tenant": tenant, **options.get("params", {})}
        usual = caller.request(operation, task, **options)
        if self.binding == "GRPC":
            token = self.outbound and self.front.token(name)
            routing = {"Trust-Target": target, **({"Trust-Token": token} if token else {})}
            address = self.front.config["outbound" if self.outbound else "inbound"]["grpc_listen"]
            return GrpcRequest.like(usual, caller, address, routing | headers)
        suffix = usual.url.removeprefix(url + ("/rest" if self._has_paths else "/"))
        suffix = (f"/{tenant}" if tenant and self._has_paths else "") + suffix
        suffix += query and ("&" if "?" in suffix else "?") + query
        request = caller.raw(usual.body, usual.method, suffix, headers=headers)
        if self.binding == "HTTP":
            request.url = url + suffix
        return request

    async def signing(self, sign):
        """Returns the option with which a call has these signatures. An outbound proxy is set to them."""
        if self.outbound:
            self._is_unsigned = not sign
            await self.reload(targets={"sign": list(sign)})
        return {"sign": sign}

    async def admits(self, *arguments, **options):
        """Makes a call that must reach an agent once, and returns the reply."""
        before = len(self.seen)
        reply = await self.request(*arguments, **options).send()
        assert (reply.refusal, len(self.seen) - before) == (None, 1), reply
        return reply

    async def refuses(self, reason, *arguments, **options):
        """Makes a call that must be refused before it reaches any agent, and returns the reply."""
        return await self.refuses_request(reason, self.request(*arguments, **options))

    async def refuses_request(self, reason, request):
        before = len(self.seen)
        reply = await request.send()
        # An outbound proxy that signs nothing cannot tell who wrote an error, and so drops `Trust-Refusal`.
        named = reply.error["message"].partition(":")[0] if self._is_unsigned else reply.refusal
        assert (named, len(self.seen)) == (reason, before), reply
        return reply

    async def refuses_peer(self, reason, rule):
        """A capability's candidate is dropped, where a call by DID is refused with the rule's own reason."""
        reply = await self.refuses("AGENT_NOT_FOUND" if self.by_capability else reason)
        assert not self.by_capability or f"1 dropped by {rule}" in reply.error["message"], reply

    async def holding(self, agent="hotels", operation="send", **options):
        """Starts a call on which the agent works until it is released, and returns its asyncio task."""
        before = len(self.agents[agent].seen)
        calling = asyncio.create_task(self.request(operation, text="hold", **options).send())
        await eventually(lambda: self.agents[agent].seen[before:] and self.agents[agent].seen[-1].body)
        return calling

    async def stop_agent(self, task):
        """Stops the agent that has `task`, so that the proxies learn only on connecting that it is gone."""

        async def noticed():
            return (await self.request("get", task).send()).refusal == "AGENT_UNREACHABLE"

        await self.agent.stop()
        if self.binding == "GRPC":  # A channel takes a moment to notice, and a call meanwhile may have left.
            await eventually(noticed)
            await self.front.admin(f"/api/cache/{did('nobody')}", "DELETE")  # This ends the passing over.

    @property
    def seen(self):
        """Every call that reached an agent. A check of a service's health is not one."""
        every = (seen for agent in self.agents.values() for seen in agent.seen)
        return [seen for seen in every if seen.path.partition("?")[0] != "/health"]

    @property
    def _has_paths(self):
        return self.binding in ("HTTP+JSON", "HTTP")

    @property
    def _protocol(self):
        return {"protocol": "http"} if self.binding == "HTTP" else {}

    @property
    def _guarded_name(self):
        return "gate" if self.gateway else "hotels"

    def _agent(self, name, tenant):
        if self.binding == "HTTP":
            return Stub(_service)
        versions = dict.fromkeys(["1.0", self.version] if tenant else [self.version])
        agent = Agent(name, pairs=[(version, self.binding) for version in versions])
        for card in (agent.card, agent.extended_card):
            card.supported_interfaces[0].tenant = tenant
        return agent

    async def _guard(self, name, rules, relay):
        """Starts the agent's own proxy, and returns the agent's public URL."""
        config = {"agents": {name: {"url": self.agents[name].url, **self._protocol, **rules}}}
        if relay:
            self.relay = await self.start(GrpcRelay() if self.binding == "GRPC" else Relay())
            public = "grpc_public_address" if self.binding == "GRPC" else "public_url"
            config["inbound"] = {public: self.relay.url}
        self.guards[name] = guard = await self._proxy(config)
        if relay and self.binding == "GRPC":
            self.relay.to = guard.config["inbound"]["grpc_listen"]
        elif relay:
            self.relay.to = guard.inbound_url
            return guard.url(name).replace(guard.inbound_url, self.relay.url)
        return guard.url(name)

    async def _proxy(self, config):
        registry, grpc = list(self.registry.values()), self.binding == "GRPC"
        proxy = Proxy(self.directory, merged(config, self._config), registry=registry, grpc=grpc)
        self.proxies.append(await self.start(proxy))
        return proxy


async def _service(request):
    """Behaves much as the test agent does."""
    body = await request.read()
    if b'"hold"' in body:
        if request.path.endswith(":stream"):
            await web.StreamResponse(headers={"Content-Type": "text/event-stream"}).prepare(request)
        await asyncio.Event().wait()
    if b'"large"' in body:
        return web.json_response({"text": LARGE})
    if request.path.endswith(":stream"):
        return await stream(request, *({"chunk": chunk} for chunk in ("one", "two", "three")))
    return web.Response(text=json.dumps({"echo": body.decode()}), content_type="application/json")
