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
    owners: Period = key(
        "How long the store remembers who owns a task or context, after its last use.", "30d"
    )
    receipts: Period = key("How long the store keeps receipts.", "30d")
    max_receipts: Count = key("The maximum number of receipts in the store.", 1_000_000)
    max_bytes: Room | None = key("The maximum size of all receipts in the store. At least 10 KiB.", None)


class Log(Section):
    level: Level = key("The lowest level to log.", "info")
    format: Format = key("`text` or `json`. `auto` is text on a terminal, and JSON elsewhere.", "auto")


class Registry(Section):
    url: BaseUrl | None = key("The URL of an HTTP registry.", None)
    token_file: TokenFile | None = key("A file with a bearer token for `url`.", None)
    file: File | None = key("A registry file. Its entries override those from `url`.", None)
    cache: Duration = key("How long the registry's answers are cached.", "30s")
    max_stale: Duration = key(
        "How long an expired answer is still used while the registry is down. Also applies to a peer's last "
        "good card.",
        "5m",
    )
    timeout: Period = key("The timeout for a request to the registry.", "3s")


class Limits(Section):
    body: Size = key("The maximum size of a request body.", "16MiB")
    reply: Size = key("The maximum size of a response.", "64MiB")
    depth: int = key("The maximum JSON nesting depth of a body. At most 400.", 200, ge=1, le=400)
    values: Count = key("The maximum number of JSON values in a request.", 1_000_000)
    calls: Count = key("The maximum number of concurrent calls.", 10_000)
    buffered: Size = key("The memory limit for all requests, responses and events together.", "512MiB")
    request: Period = key(
        "The time that a caller has to send its body. It has 1.25 times as long for its headers.", "60s"
    )
    idle: Period | None = key("How long an idle connection stays open. Default: 1.25 times `request`.", None)
    connect: Period = key("The timeout for connecting to an agent.", "5s")
    card: Period = key(
        "The timeout for fetching an agent's card. It allows for an agent that must start first.", "30s"
    )
    response: Period = key("The timeout for an agent's response.", "5m")
    linger: Duration = key(
        "How long the proxy keeps waiting for a response after the caller has disconnected or timed out.",
        "10m",
    )
    context: Period = key(
        "The maximum lifetime of a handle (`Trust-Context`), and of a link in a user chain.", "1h"
    )
    approval: Period = key(
        "How long a request waits on the consent page. An approval then lasts for the same time.", "1h"
    )
    pending: int = key(
        "The maximum number of requests that one caller may have waiting on the consent page for one user. "
        "At most 500.",
        100,
        ge=1,
        le=500,
    )
    stream_idle: Period = key("How long an agent may stay silent in a stream.", "1h")
    keepalive: Period = key("The time between keep-alives on a quiet stream.", "15s")
    unready: Duration = key(
        "After SIGTERM, how long the proxy keeps serving while its readiness check fails.", "2s"
    )
    drain: Duration = key("After `unready`, how long the proxy waits for calls in flight.", "25s")


class Traces(Section):
    endpoint: Url = key("The URL of an OTLP/HTTP collector.")
    sample: float = key("The fraction of calls to trace, from 0 to 1.", 1.0, ge=0, le=1, allow_inf_nan=False)
    service_name: Text = key("The `service.name` of the spans.", "a2a-trust-proxy")


def _not_a_key(_: object) -> NoReturn:
    raise PydanticKnownError("extra_forbidden")


class Agent(Section):
    name: SkipJsonSchema[Annotated[str, BeforeValidator(_not_a_key)]] = Field(
        default=""
    )  # its key in `agents`
    url: AgentUrls | None = key(
        "The agent's URL, from which the proxy finds its card. For replicas, give a list or "
        "`dns+http://NAME:PORT`. Omit it for an agent that only makes calls.",
        None,
    )
    shared_task_store: bool = key(
        "The agent's replicas share their tasks, so a conversation may move between them.", False
    )
    card_url: Url | None = key("The card's URL, if the card is not at a well-known path.", None)
    credentials: Credential | None = key(
        "The credentials that the agent itself requires, for calls and for its card.", None
    )
    key_file: KeyFile = key("The agent's Ed25519 key, as a hex seed or PEM.")
    other_key_files: Many[KeyFile] = key(
        "Up to 7 more keys to publish during the rotation of a did:web. They never sign.", []
    )
    did: Did = key("A did:web to use as the agent's DID. Default: the key's did:key.", None)
    owner: Wallet | None = key(
        "The owner's wallet address, which the Aletheia registry requires in the card.", None
    )
    path: Annotated[str, parsed(parse.path)] = key(
        "The path at which the inbound listener serves the agent. Default: `/agents/NAME`, or `/` with "
        "`host`.",
        None,
    )
    host: Annotated[str, parsed(parse.host)] | None = key(
        "Serve the agent only for requests with this `Host`.", None
    )
    mode: Mode = key(
        "With `audit`, the proxy forwards calls that the rules would refuse, and logs and counts them.",
        "enforce",
    )
    protocol: Protocol = key("Use `http` for a service that is not A2A.", "a2a")
    gateway: bool = key("Serve all the registry's agents under `path`, in place of one `url`.", False)
    translate: bool = key(
        "Accept both A2A versions on every binding, whichever the agent speaks. Needs the `translate` extra.",
        False,
    )
    record: Recorded = key("With `bodies`, the archive also keeps request and response bodies.", "hashes")
    interceptors: Many[Function] = key(
        "Python functions that see each admitted call, as `package.module:function`.", []
    )
    answer_interceptors: Many[Function] = key(
        "Functions that see each of the agent's responses and events.", []
    )
    extension_methods: Patterns = key("Names or globs of the JSON-RPC methods outside A2A to allow.", [])
    cors: Cors | None = key(
        "Which web pages may call the agent. If unset, the agent's own CORS policy applies.", None
    )
    callers: Callers = key("Who may call the agent.", {})
    users: Users = key("Which users the agent works for, and who may vouch for them.", {})
    default_skill: Text | None = key("The skill to assume for a message that names none.", None)
    skills: Annotated[dict[Text, Skill], OrEmpty] = key(
        "Policy for each skill, by id. If set, the proxy refuses any other skill.", {}
    )
    rules: Rules[CallerRule] = key(
        "Rules on a call's content. The first match decides. Needs the `cel` extra.", []
    )
    authzen: Annotated[Authzen | None, OrEmpty] = key(
        "An external decision point to ask about each call.", None
    )
    webhooks: Webhooks = key(
        "Which webhooks callers may register for push notifications, and who delivers them.", {}
    )
    targets: Annotated[Targets | None, OrEmpty] = key(
        "Whom the agent may call. Without this section it cannot make calls.", None
    )

    @cached_property
    def identity(self) -> Identity:
        others = tuple(Key.parse(file.text) for file in self.other_key_files)
        return Identity(self.did, Key.parse(self.key_file.text), others)

    @cached_property
    def urls(self) -> tuple[str, ...]:
        """Returns each URL in `url`, without `dns+`."""
        return (self.url.removeprefix(DNS),) if isinstance(self.url, str) else self.url or ()

    @property
    def is_found_by_dns(self) -> bool:
        return isinstance(self.url, str) and self.url.startswith(DNS)

    @cached_property
    def has_replicas(self) -> bool:
        """Tells whether `url` is a list or a DNS name.

        A list of one counts, so that its conversations stay where they are when the list grows.
        """
        return isinstance(self.url, tuple) or self.is_found_by_dns

    @cached_property
    def takes_handles(self) -> bool:
        """Tells whether calls to the agent come with a `Trust-Context`."""
        return not self.gateway and self.targets is not None and self.targets.carries_user

    @cached_property
    def receives_push(self) -> bool:
        """Tells whether its peers' push notifications arrive on the inbound listener."""
        return bool(self.targets and self.targets.webhooks.relay)

    @property
    def relays_push(self) -> bool:
        """Tells whether the proxy relays push notifications for it, in either direction."""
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
    inbound: Annotated[Inbound | None, OrEmpty] = key("The listener for calls to your agents.", None)
    outbound: Annotated[Listener | None, OrEmpty] = key(
        "The listener for your agents' calls to their peers.", None
    )
    admin: Annotated[Admin | None, OrEmpty] = key(
        "The listener for health checks, metrics, the console and the admin API.", None
    )
    store: StoreUrl = key("A SQLite file or a Redis URL.", "sqlite:///a2a-proxy.db", repr=False)
    store_prefix: Name = key("The prefix of every Redis key.", "a2a")
    retention: Retention = key("How long the store keeps its data.", {})
    archive: Annotated[ArchiveSettings | None, OrEmpty] = key(
        "Long-term storage for receipts and bodies.", None
    )
    log: Log = key("The log's level and format.", {})
    registry: Registry = key("The source of trust scores and peers. Without one, no agent has a score.", {})
    network: Network = key("What the proxy may connect to, and how.", {})
    limits: Limits = key("Size limits, concurrency limits and timeouts.", {})
    traces: Annotated[Traces | None, OrEmpty] = key("OpenTelemetry traces. Needs the `otel` extra.", None)
    agents: Annotated[dict[Name, Agent], OrEmpty] = key("Your agents, by name.", {})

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
