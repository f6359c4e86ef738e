"""The config and services that a call uses. A reload makes a new Runtime, and open calls keep the old."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Protocol

from cachetools import LRUCache, TTLCache
from yarl import URL

from a2a_proxy.config.document import Document
from a2a_proxy.config.models import Agent, Config
from a2a_proxy.config.users import CONSENT_PATH
from a2a_proxy.directory.directory import Directory
from a2a_proxy.directory.file_registry import FileRegistry
from a2a_proxy.directory.rankings import Rankings
from a2a_proxy.directory.registry import CombinedRegistry
from a2a_proxy.incidents.block_list import BlockList
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.open_sockets import OpenSockets
from a2a_proxy.pipeline.open_streams import OpenStreams
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store import clock
from a2a_proxy.store.base import Store
from a2a_proxy.store.keys import PushKeys
from a2a_proxy.telemetry.metrics import Metrics
from a2a_proxy.telemetry.refusals import RefusalLog
from a2a_proxy.telemetry.stats import Stats
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.traffic import Reply, Request, Trust
from a2a_proxy.wire.urls import below

if TYPE_CHECKING:
    from a2a_proxy.archive.body_writer import BodyWriter, Tape
    from a2a_proxy.archive.bucket import Bucket
    from a2a_proxy.pipeline.replicas import members
    from a2a_proxy.pipeline.replicas.members import ReplicaSets
    from a2a_proxy.receipts.bodies import Kind
    from a2a_proxy.telemetry.traces import Tracer
else:
    members = LazyModule("a2a_proxy.pipeline.replicas.members")

MIN_ENVELOPE_MEMORY = 3600


class Transport(Protocol):
    async def send(
        self, to: Interface, request: Request, trust: Trust, timeout: float, flight: Flight
    ) -> Reply:
        """Sends once, with `trust` as the only `Trust-` headers. Raises NotSent if no byte left."""


@dataclass(slots=True)
class Services:
    """These last as long as the process."""

    store: Store
    recorder: Recorder
    metrics: Metrics
    stats: Stats
    blocks: BlockList
    refusals: RefusalLog
    document: Document  # This is the config file as it was last loaded, which knows the line of each setting.
    # Asking for the running loop costs a system call each time.
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    tracer: "Tracer | None" = None
    archive: "Bucket | None" = None
    bodies: "BodyWriter | None" = None  # It is there if the archive is.
    archive_failure: str = ""  # This says why the archive cannot be written, while that is so.
    websockets: OpenSockets = field(default_factory=OpenSockets)
    streams: OpenStreams = field(default_factory=OpenStreams)
    # This opens a gRPC port that stands for one outbound base URL, where it can, and returns its address.
    open_grpc_port: Callable[[str], Awaitable[str | None]] | None = None
    # This starts the delivery of a queue of notifications, given its relay's keys and its name.
    push_queued: Callable[[PushKeys, str], None] = lambda keys, name: None
    # Each of these DIDs failed, and is tried last until the given time.
    passed_over: LRUCache[str, float] = field(default_factory=lambda: LRUCache(16_384))
    # These are the agents' latest answers to preflights, by `WebPage.place`.
    allowed_pages: TTLCache[str, str] = field(default_factory=lambda: TTLCache(4096, 600))
    _replicas: "ReplicaSets | None" = None

    @property
    def replicas(self) -> "ReplicaSets":
        self._replicas = self._replicas or members.ReplicaSets()
        return self._replicas

    def tape(self, agent: Agent | None, kind: "Kind", data: bytes) -> "Tape | None":
        """Begins to keep a call's bodies, if its agent has `record: bodies`."""
        return self.bodies.tape(kind, data) if self.bodies and agent and agent.record == "bodies" else None


class Runtime:
    def __init__(
        self,
        config: Config,
        services: Services,
        directory: Directory,
        registry: CombinedRegistry,
        transport: Transport,
    ) -> None:
        self.config = config
        self.services = services
        self.store = services.store
        self.loop = services.loop
        self.clock = clock.of(services.store)
        self.directory = directory
        self.registry = registry
        self.transport = transport
        self.candidates = Rankings()

        agents = config.agents.values()
        self.served = {agent.name: agent for agent in agents if agent.served}
        self.local_dids = {agent.did for agent in agents}
        self.replicated = [agent for agent in agents if agent.has_replicas] if config.inbound else []
        self.relays_push = any(agent.relays_push for agent in agents)
        self.public_urls = {name: _public_url(config, agent) for name, agent in self.served.items()}
        self.grpc_address = config.inbound.grpc_public_address if config.inbound else None
        self.consent_url = config.consent_url  # It is empty where there is no consent page.
        self._by_place = {(agent.host, agent.path): agent for agent in self.served.values()}
        self._has_hosts = any(host for host, _ in self._by_place)
        self._path_lengths = sorted({len(path) for _, path in self._by_place}, reverse=True)

        self.senders = [(agent, agent.targets) for agent in agents if agent.targets and not agent.gateway]
        self.senders_by_token = {
            sha256(targets.token_file.text.encode()).digest(): (agent, targets)
            for agent, targets in self.senders
            if targets.token_file
        }
        # An envelope names no receiver, so it is remembered for as long as any agent would accept it.
        self.envelope_memory = max([MIN_ENVELOPE_MEMORY, *(a.callers.max_message_age for a in agents)])

    @cached_property
    def for_admitted_calls(self) -> "Runtime":
        """Returns a copy without the agents and the registry file, which are large and no longer needed."""
        config = self.config.model_copy(update={"agents": {}})
        registry = CombinedRegistry(FileRegistry(), self.registry.http)
        runtime = Runtime(config, self.services, self.directory, registry, self.transport)
        runtime.consent_url, runtime.local_dids = self.consent_url, self.local_dids
        return runtime

    def is_consent_page(self, host: str, path: str) -> bool:
        """Tells whether a request is for the consent page. A `protocol: http` service keeps all its paths."""
        if not (self.consent_url and f"{path}/".startswith(CONSENT_PATH)):
            return False
        found = self.agent_at(host, path)
        return not (found and found[0].protocol == "http")

    def agent_at(self, host: str, path: str) -> tuple[Agent, str] | None:
        """Finds a path's agent, and what follows its own path. A `host` wins, then the longest path."""
        for name in _host_names(host) if self._has_hosts else (None,):
            for length in self._path_lengths:
                agent = self._by_place.get((name, path[:length]))
                if agent and (rest := below(path, agent.path)) is not None:
                    return agent, rest
        return None


def _host_names(host: str) -> tuple[str | None, ...]:
    """Returns the names that a `Host` header matches, down to None for an agent that has no `host`."""
    host = host.lower()
    return host, host.rpartition(":")[0].removesuffix("."), host.removesuffix("."), None


def _public_url(config: Config, agent: Agent) -> str:
    base = config.inbound.public_url if config.inbound else ""
    if agent.host and base:
        url, named = URL(base), URL(f"//{agent.host}")
        base = str(url.with_host(named.host or "").with_port(named.explicit_port or url.explicit_port))
    return base.rstrip("/") + agent.path
