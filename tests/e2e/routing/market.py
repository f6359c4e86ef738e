"""Several agents that have one capability, and a proxy through which alice calls them."""

from dataclasses import dataclass, field
from typing import Any

from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.registry import Registry
from tests.support.stub import Stub

CAPABILITY = "/capability/booking/"
SCORES = {"good": 70, "best": 90, "fair": 50}  # in the registry's order
LOOPBACK = {"network": {"allow": ["127.0.0.0/8"]}}


def task(state="COMPLETED", task="t1", context="c1", **fields):
    """A `Stub`'s answer to a message."""
    return {"task": {"id": task, "contextId": context, "status": {"state": f"TASK_STATE_{state}"}, **fields}}


@dataclass
class Market:
    start: Any
    directory: Any
    registry: Registry | None = None  # in place of the registry file
    proxy: Proxy | None = None
    entries: dict = field(default_factory=dict)  # the registry's own, by name
    agents: dict = field(default_factory=dict)
    guards: dict = field(default_factory=dict)  # the proxies in front of agents

    async def add(self, name, score, agent=None, *, guard=None, capabilities=("booking",)):
        """`guard` is the options of a proxy to put in front. Once open, call `refresh` too."""
        self.agents[name] = agent = await self.start(agent or Stub())
        url = agent.url
        if guard is not None:
            self.guards[name] = await self.start(
                Proxy(self.directory, {"agents": {name: {"url": url}}}, **guard)
            )
            url = self.guards[name].url(name)
        fields = {"name": name, "capabilities": list(capabilities)}
        if self.registry:
            self.entries[name] = self.registry.add(did(name), url, trustScore=score, **fields)
        else:
            self.entries[name] = {"did": did(name), "url": url, "trust_score": score, **fields}
        return agent

    async def open(self, targets=None, *, agents=None, grpc=False, process=False, **more):
        """`agents` replaces alice, and `more` is the rest of the config."""
        config = {"agents": agents or {"alice": {"targets": targets or {}}}}
        config |= LOOPBACK if self.registry or grpc else {}
        config |= {"registry": {"url": self.registry.url}} if self.registry else {}
        config = merged(config, {key: value for key, value in more.items() if value is not None})
        self.proxy = await self.start(
            Proxy(self.directory, config, registry=self._file(), grpc=grpc, process=process)
        )
        return self.proxy

    async def refresh(self, proxy=None):
        proxy = proxy or self.proxy
        proxy.registry = self._file()
        await (proxy.admin("/api/cache", "DELETE") if self.registry else proxy.reload())

    def alice(self, route=CAPABILITY, *pair, proxy=None, name="alice", **options):
        """`route` may be an agent's name."""
        route = route if route.startswith("/") else f"/did/{did(route)}/"
        return Caller(name, (proxy or self.proxy).via(name, route), "", *pair, sign=UNSIGNED, **options)

    def calls(self):
        """How many each agent has had, if any."""
        return {name: len(agent.seen) for name, agent in self.agents.items() if agent.seen}

    def _file(self):
        return None if self.registry else list(self.entries.values())


def chosen(reply):
    assert reply.status == 200 and not reply.refusal, reply
    return reply.info["agentName"]
