"""The config. Attribute names are the YAML keys. Durations are seconds, sizes bytes and paths absolute."""

from functools import cached_property
from typing import Annotated, Literal, NoReturn, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticKnownError

from a2a_proxy.config import parse
from a2a_proxy.config.archive import ArchiveSettings, Recorded
from a2a_proxy.config.callers import ApiKey, Callers, Jwt
from a2a_proxy.config.credentials import Credential, OAuth2, OutboundKey
from a2a_proxy.config.kinds import (
    BaseUrl,
    Count,
    Did,
    Duration,
    File,
    Function,
    KeyFile,
    Many,
    Name,
    OrEmpty,
    Patterns,
    Period,
    Room,
    Section,
    Size,
    StoreUrl,
    Text,
    TokenFile,
    Url,
    Wallet,
    key,
    one_of,
    parsed,
)
from a2a_proxy.config.listeners import Admin, Cors, Inbound, Listener, Tls
from a2a_proxy.config.network import Network
from a2a_proxy.config.replicas import DNS, AgentUrls
from a2a_proxy.config.rules import Authzen, CallerRule, Consent, Rules, Skill, Webhooks
from a2a_proxy.config.targets import Targets
from a2a_proxy.config.users import CONSENT_PATH, Users
from a2a_proxy.crypto.keys import Identity, Key

__all__ = [
    "Admin", "Agent", "ApiKey", "Callers", "Config", "Consent", "Credential", "Jwt", "Limits", "Listener",
    "Log", "Network", "OAuth2", "OutboundKey", "Registry", "Retention", "Skill", "Targets", "Tls", "Traces",
    "Users", "Webhooks",
]  # fmt: skip

Level = Annotated[Literal["debug", "info", "warning", "error"], one_of("debug", "info", "warning", "error")]
Format = Annotated[Literal["auto", "json", "text"], one_of("auto", "json", "text")]
Mode = Annotated[Literal["enforce", "audit"], one_of("enforce", "audit")]
Protocol = Annotated[Literal["a2a", "http"], one_of("a2a", "http")]


class Retention(Section):
    owners: Period = key("How long a task's or context's owner is kept after its last use.", "30d")
    receipts: Period = key("How long receipts are kept.", "30d")
    max_receipts: Count = key("The most receipts that are kept.", 1_000_000)
    max_bytes: Room | None = key("The most room that receipts take in the store, from 10 KiB.", None)


class Log(Section):
    level: Level = key("The lowest level that is logged.", "info")
    format: Format = key("`auto` is text on a terminal, and JSON elsewhere.", "auto")


class Registry(Section):
    url: BaseUrl | None = key("A registry's HTTP API.", None)
    token_file: TokenFile | None = key("Holds a bearer token for `url`.", None)
    file: File | None = key("A registry file. Its entries win over those of `url`.", None)
    cache: Duration = key("How long an answer is used before asking again.", "30s")
    max_stale: Duration = key("How long an old answer is used while the registry is down.", "5m")
    timeout: Period = key("The wait for the registry's answer.", "3s")


class Limits(Section):
    body: Size = key("The largest request body.", "16MiB")
    reply: Size = key("The largest reply.", "64MiB")
    depth: int = key("The deepest nesting of a body, as JSON, at most 400.", 200, ge=1, le=400)
    values: Count = key("The most JSON values in a request.", 1_000_000)
    calls: Count = key("The most calls in flight.", 10_000)
    buffered: Size = key("The most memory for requests, replies and events together.", "512MiB")
    request: Period = key(
        "The time that a caller has to send its body. Its headers may take 1.25 times this.", "60s"
    )
    idle: Period | None = key("How long an idle connection is kept. Default: 1.25 times `request`.", None)
    connect: Period = key("The wait for a connection to an agent.", "5s")
    card: Period = key("The wait for an agent's card, which may have to start first.", "30s")
    response: Period = key("The wait for an agent's answer.", "5m")
    linger: Duration = key(
        "How long an answer is still awaited once its caller has left or timed out.", "10m"
    )
    context: Period = key("The longest life of a `Trust-Context`, and of a link in a user's chain.", "1h")
    approval: Period = key("How long a request on the consent page waits, and then an approval lasts.", "1h")
    pending: int = key(
        "The most requests that a caller may have waiting there for one user, at most 500.", 100, ge=1, le=500
    )
    stream_idle: Period = key("The longest silence of an agent in a stream.", "1h")
    keepalive: Period = key("The time between keep-alives on a quiet stream.", "15s")
    unready: Duration = key("After SIGTERM, how long to keep serving with readiness off.", "2s")
    drain: Duration = key("After that, the wait for calls in flight.", "25s")


class Traces(Section):
    endpoint: Url = key("An OTLP/HTTP collector.")
    sample: float = key("The share of calls to trace, 0 to 1.", 1.0, ge=0, le=1, allow_inf_nan=False)
    service_name: Text = key("The `service.name` of the spans.", "a2a-trust-proxy")


def _not_a_key(_: object) -> NoReturn:
    raise PydanticKnownError("extra_forbidden")


class Agent(Section):
    name: SkipJsonSchema[Annotated[str, BeforeValidator(_not_a_key)]] = Field(
        default=""
    )  # its key in `agents`
    url: AgentUrls | None = key(
        "Where the agent's card is found. A list or `dns+http://NAME:PORT` gives replicas. "
        "Leave out for an agent that only calls.",
        None,
    )
    shared_task_store: bool = key("Its replicas share their tasks, so a conversation may move.", False)
    card_url: Url | None = key("Where its card is, if at no well-known path.", None)
    credentials: Credential | None = key("What the agent itself asks for, on its card too.", None)
    key_file: KeyFile = key("Its Ed25519 key, as a hex seed or PEM.")
    other_key_files: Many[KeyFile] = key("Keys that are published beside it, and never sign.", [])
    did: Did = key("A did:web for it. Default: the key's did:key.", None)
    owner: Wallet | None = key("Its owner's wallet, which the Aletheia registry needs in its card.", None)
    path: Annotated[str, parsed(parse.path)] = key(
        "Where it is served. Default: `/agents/NAME`, or `/` with `host`.", None
    )
    host: Annotated[str, parsed(parse.host)] | None = key("Serve it only under this `Host`.", None)
    mode: Mode = key("`audit` forwards, logs and counts what the rules would refuse.", "enforce")
    protocol: Protocol = key("`http` guards a service that is not A2A.", "a2a")
    gateway: bool = key("In place of `url`: serve the registry's agents under `path`.", False)
    translate: bool = key("Serve A2A 1.0 and 0.3 on every binding, whichever the agent speaks.", False)
    record: Recorded = key("`bodies` also keeps what its calls and answers said, in the `archive`.", "hashes")
    interceptors: Many[Function] = key("`package.module:function`s that see each admitted call.", [])
    answer_interceptors: Many[Function] = key("Those that see each of its answers and events.", [])
    extension_methods: Patterns = key("JSON-RPC methods outside A2A that may pass, as names or globs.", [])
    cors: Cors | None = key("Which web pages may call it. Default: those that the agent itself allows.", None)
    callers: Callers = key("Who may call it.", {})
    users: Users = key("Which users it works for, and whose word for them counts.", {})
    default_skill: Text | None = key("The skill of a message that names none.", None)
    skills: Annotated[dict[Text, Skill], OrEmpty] = key(
        "Rules by skill id. Other skills are then refused.", {}
    )
    rules: Rules[CallerRule] = key("Rules on a call's content. The first that matches decides.", [])
    authzen: Annotated[Authzen | None, OrEmpty] = key("A decision point that is asked about each call.", None)
    webhooks: Webhooks = key("Where it may be told to send push notifications.", {})
    targets: Annotated[Targets | None, OrEmpty] = key("Whom it may call. Leave out and it cannot call.", None)

    @cached_property
    def identity(self) -> Identity:
        others = tuple(Key.parse(file.text) for file in self.other_key_files)
        return Identity(self.did, Key.parse(self.key_file.text), others)

    @cached_property
    def urls(self) -> tuple[str, ...]:
        """Each URL in `url`, without `dns+`."""
        return (self.url.removeprefix(DNS),) if isinstance(self.url, str) else self.url or ()

    @property
    def is_found_by_dns(self) -> bool:
        return isinstance(self.url, str) and self.url.startswith(DNS)

    @cached_property
    def has_replicas(self) -> bool:
        """A list of one counts, so that its conversations stay where they are when the list grows."""
        return isinstance(self.url, tuple) or self.is_found_by_dns

    @cached_property
    def takes_handles(self) -> bool:
        """Its calls come with a `Trust-Context`."""
        return not self.gateway and self.targets is not None and self.targets.carries_user

    @cached_property
    def receives_push(self) -> bool:
        """Its peers' push notifications arrive on the inbound listener."""
        return bool(self.targets and self.targets.webhooks.relay)

    @property
    def relays_push(self) -> bool:
        """The proxy relays push notifications for it, in either direction."""
        return self.webhooks.relay or self.receives_push

    @property
    def served(self) -> bool:
        return self.gateway or self.url is not None

    @model_validator(mode="after")
    def _defaults(self) -> Self:
        self._fill(did=self.did or Key.parse(self.key_file.text).did)
        if self.gateway and not self.targets:
            self._fill(targets=Targets())
        return self

    def _call(self, name: str) -> None:
        self._fill(name=name)
        if "path" not in self.model_fields_set:
            self._fill(path="" if self.host else f"/agents/{name}")


class Config(Section):
    inbound: Annotated[Inbound | None, OrEmpty] = key("Takes calls for the agents.", None)
    outbound: Annotated[Listener | None, OrEmpty] = key("Takes the agents' calls to their peers.", None)
    admin: Annotated[Admin | None, OrEmpty] = key("Serves health, metrics, the console and its API.", None)
    store: StoreUrl = key("A SQLite file or a Redis URL.", "sqlite:///a2a-proxy.db", repr=False)
    store_prefix: Name = key("The start of every Redis key.", "a2a")
    retention: Retention = key("How long the store keeps things.", {})
    archive: Annotated[ArchiveSettings | None, OrEmpty] = key("Where receipts are kept for good.", None)
    log: Log = key("What is logged, and how.", {})
    registry: Registry = key("Where scores and peers come from. Without one, no agent has a score.", {})
    network: Network = key("What the proxy may connect to.", {})
    limits: Limits = key("Sizes and times past which a call is refused.", {})
    traces: Annotated[Traces | None, OrEmpty] = key("OpenTelemetry traces. Needs the `otel` extra.", None)
    agents: Annotated[dict[Name, Agent], OrEmpty] = key("The local agents, by name.", {})

    @model_validator(mode="after")
    def _name_agents(self) -> Self:
        for name, agent in self.agents.items():
            agent._call(name)
        return self

    @property
    def identities(self) -> list[Identity]:
        return [agent.identity for agent in self.agents.values()]

    @property
    def listens_for_grpc(self) -> bool:
        return any(listener and listener.grpc_listen for listener in (self.inbound, self.outbound))

    @property
    def consent_url(self) -> str:
        """Returns the address of the consent page, or "" if no agent serves one."""
        is_served = any(agent.served and agent.users.has_page for agent in self.agents.values())
        return self.inbound.public_url + CONSENT_PATH if self.inbound and is_served else ""
