"""Finds keys that are each valid, but cannot work together."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import combinations
from urllib.parse import urlsplit

from a2a_proxy.config import rule_checks
from a2a_proxy.config.caller_conflicts import caller_conflicts, user_conflicts
from a2a_proxy.config.errors import Fault, Keys, did_you_mean
from a2a_proxy.config.files import S3_URL
from a2a_proxy.config.models import Agent, Config, Listener
from a2a_proxy.config.translation import translating_keys, translation_conflicts
from a2a_proxy.config.values import Address
from a2a_proxy.crypto import did

_LOCAL = {"localhost", "127.0.0.1"}
_EXTRAS = {
    "grpc": ("grpc", "a2a"),
    "translate": ("grpc", "a2a"),
    "s3": ("obstore",),
    "otel": ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http"),
}


def conflicts(config: Config) -> Iterator[Fault]:
    yield from _listeners(config)
    yield from _routes(config)
    yield from _tokens(config)
    if config.traces:
        yield from _extra(("traces",), "otel")
    if config.archive and config.archive.url.startswith(S3_URL):
        yield from _extra(("archive", "url"), "s3")
    if config.registry.token_file and not config.registry.url:
        yield Fault(("registry", "token_file"), "needs `url`")
    consent_url = config.consent_url
    for name, agent in config.agents.items():
        for fault in (
            *_agent(agent, config),
            *_identity(agent),
            *translation_conflicts(agent),
            *(fault for keys in translating_keys(agent) for fault in _extra(keys, "translate")),
            *caller_conflicts(agent.callers, config.inbound),
            *user_conflicts(agent.users, agent.callers),
            *rule_checks.conflicts(agent, consent_url),
        ):
            yield Fault(("agents", name, *fault.keys), fault.message)


def _listeners(config: Config) -> Iterator[Fault]:
    if not (config.inbound or config.outbound or config.admin):
        yield Fault((), "there is no listener; add `inbound`, `outbound` or `admin` (`a2a-proxy init` can)")
    addresses: dict[tuple[str, str], Address] = {}
    for name, listener in (("inbound", config.inbound), ("outbound", config.outbound)):
        if not listener:
            continue
        addresses[name, "listen"] = listener.listen
        if listener.grpc_listen:
            addresses[name, "grpc_listen"] = listener.grpc_listen
            yield from _extra((name, "grpc_listen"), "grpc")
        elif listener.grpc_public_address:
            yield Fault((name, "grpc_public_address"), "needs `grpc_listen`")
    if config.inbound and config.inbound.forwarded_client_cert and not config.inbound.trusted_proxies:
        why = "needs `trusted_proxies`, or any caller could write that header"
        yield Fault(("inbound", "forwarded_client_cert"), why)
    if config.admin:
        addresses["admin", "listen"] = config.admin.listen
    for (first, one), (second, other) in combinations(addresses.items(), 2):
        hosts = {"127.0.0.1" if a.host == "localhost" else a.host for a in (one, other)}
        if one.port == other.port and (len(hosts) == 1 or one.wildcard or other.wildcard):
            yield Fault(second, f"port {one.port} is taken by {'.'.join(first)}")


def _extra(keys: Keys, extra: str) -> Iterator[Fault]:
    try:
        installed = all(find_spec(module) for module in _EXTRAS[extra])
    except ModuleNotFoundError:  # of a parent package
        installed = False
    if not installed:
        yield Fault(keys, f"needs the `{extra}` extra: pip install 'a2a-trust-proxy[{extra}]'")


def _routes(config: Config) -> Iterator[Fault]:
    taken: dict[tuple[str | None, str], str] = {}
    for name, agent in config.agents.items():
        if agent.served and (first := taken.setdefault((agent.host, agent.path), name)) != name:
            route = f"{agent.host or ''}{agent.path or '/'}"
            yield Fault(("agents", name, "path"), f"`{first}` is served at {route}; change `path` or `host`")


def _tokens(config: Config) -> Iterator[Fault]:
    """Checks the agents' tokens for the outbound listener.

    Whoever reaches the outbound listener gets signatures, so it must know for which agent.
    """
    if not (outbound := config.outbound):
        return
    callers = {name: a.targets for name, a in config.agents.items() if a.targets and not a.gateway}
    exposed = not all(address.loopback for address in (outbound.listen, outbound.grpc_listen) if address)
    owners: dict[str, str] = {}
    for name, targets in callers.items():
        keys = ("agents", name, "targets", "token_file")
        if targets.token_file:
            if (first := owners.setdefault(targets.token_file.text, name)) != name:
                yield Fault(keys, f"holds the same token as that of `{first}`; each agent needs its own")
        elif exposed:
            yield Fault(keys, "is needed, since `outbound` listens off loopback")
        elif len(callers) > 1:
            yield Fault(keys, "is needed, since several agents have `targets`")


def _agent(agent: Agent, config: Config) -> Iterator[Fault]:
    if agent.gateway and agent.url:
        yield Fault(("gateway",), "takes the place of `url`; remove one of them")
    if agent.gateway and not (config.registry.url or config.registry.file):
        yield Fault(("gateway",), "needs a `registry` with a `url` or a `file`")
    if config.inbound and any(_is_served_by(agent, url, config.inbound) for url in agent.urls):
        yield Fault(
            ("url",), "is this proxy's own address: the agent is already behind it, or needs another port"
        )
    if agent.receives_push and not config.inbound:
        yield Fault(
            ("targets", "webhooks", "relay"), "needs `inbound`, where the peers' notifications arrive"
        )
    if agent.record == "bodies" and not config.archive:
        yield Fault(("record",), "`bodies` needs `archive`, since the store never holds a body")
    if agent.default_skill and agent.default_skill not in agent.skills:
        hint = did_you_mean(agent.default_skill, agent.skills) if agent.skills else "there are none"
        yield Fault(("default_skill",), f"is not in `skills`; {hint}")
    if agent.extension_methods.patterns and agent.served and agent.callers.isolate_tasks:
        why = "needs `callers.isolate_tasks: false`, as the tasks that such a call names are not seen"
        yield Fault(("extension_methods",), why)
    for key in ("card_url", "credentials", "shared_task_store"):
        if getattr(agent, key) and not agent.url:
            yield Fault((key,), "needs `url`")
    if agent.credentials and agent.credentials.exchanges_token:
        why = "is only for `targets.credentials`; an agent behind this proxy learns its user from Trust-User"
        yield Fault(("credentials", "oauth2", "grant"), why)
    if agent.protocol == "http":
        unread = "cannot apply with `protocol: http`, which reads no messages"
        if agent.skills:
            yield Fault(("skills",), unread)
        if agent.extension_methods.patterns:
            yield Fault(("extension_methods",), unread)
        if agent.card_url:
            yield Fault(("card_url",), "cannot apply with `protocol: http`, which has no card")
        if agent.callers.require_delegation:
            yield Fault(("callers", "require_delegation"), unread)


def _is_served_by(agent: Agent, url: str, inbound: Listener) -> bool:
    parts, listen = urlsplit(url), inbound.listen
    named = Address(parts.hostname or "", parts.port or 0)
    local = named == listen or (named.loopback and listen.wildcard) or {named.host, listen.host} == _LOCAL
    return (local and named.port == listen.port) or url.rstrip("/") == inbound.public_url + agent.path


def _identity(agent: Agent) -> Iterator[Fault]:
    own = agent.identity.key.did
    if agent.other_key_files and agent.did.startswith("did:key:"):
        yield Fault(
            ("other_key_files",), "needs a did:web in `did`, since a did:key has only the key that it spells"
        )
    elif len(agent.identity.keys) > did.MAX_KEYS:
        why = f"may have at most {did.MAX_KEYS - 1} keys, as peers read only the first {did.MAX_KEYS}"
        yield Fault(("other_key_files",), why)
    if not did.has_keys(agent.did):
        yield Fault(("did",), "only a did:key or a did:web can sign")
    elif agent.did.startswith("did:key:") and agent.did != own:
        yield Fault(("did",), f"is not the DID of `key_file`, which is {own}")
    elif agent.did.startswith("did:web:"):
        try:
            did.web_url(agent.did)
        except ValueError as error:
            yield Fault(("did",), str(error))
