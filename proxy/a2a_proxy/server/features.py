"""Lists each feature's modules, and imports them when a config turns it on, before a call needs them.

Nothing depends on these lists for its correctness: a `LazyModule` that they miss is imported on first use.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from a2a_proxy.config.models import Agent, Config
from a2a_proxy.config.translation import translates
from a2a_proxy.config.values import Plugin
from a2a_proxy.crypto import delegation
from a2a_proxy.server import default_tls

_PROTOBUF = "a2a.compat.v0_3.a2a_v0_3_pb2", "a2a.types", "grpc", "google.rpc.error_details_pb2"


class Feature(NamedTuple):
    is_on: Callable[[Config], object]
    modules: tuple[str, ...] = ()  # These are in this package, and bring the rest of the feature's with them.
    libraries: tuple[str, ...] = ()


def _any_agent(has_it: Callable[[Agent], object]) -> Callable[[Config], bool]:
    return lambda config: any(map(has_it, config.agents.values()))


def _has_rules(agent: Agent) -> bool:
    return bool(agent.rules or agent.authzen or (agent.targets and agent.targets.rules))


def _has_interceptors(agent: Agent) -> bool:
    return any(each and (each.interceptors or each.answer_interceptors) for each in (agent, agent.targets))


def _has_plugins(agent: Agent) -> bool:
    return _has_interceptors(agent) or bool(agent.targets and isinstance(agent.targets.selector, Plugin))


def _takes_users(agent: Agent) -> bool:
    return bool(agent.users.vouched_by) or any(issuer.users for issuer in agent.callers.jwt)


def _takes_delegations(agent: Agent) -> bool:
    has_consent = any(skill.delegation for skill in agent.skills.values())
    return has_consent or agent.callers.require_delegation or agent.users.wallets


FEATURES = {
    "translation": Feature(translates, ("pipeline.translation", "server.upstream.grpc"), _PROTOBUF),
    "gRPC": Feature(
        lambda config: config.listens_for_grpc, ("server.listeners.grpc", "server.upstream.grpc")
    ),
    "rules": Feature(_any_agent(_has_rules), ("pipeline.inbound.content_policy",)),
    "interceptors": Feature(_any_agent(_has_interceptors), ("pipeline.interceptors",)),
    "consent page": Feature(
        _any_agent(lambda agent: agent.users.has_page), ("pipeline.inbound.asking", "server.consent.handler")
    ),
    "push relay": Feature(
        _any_agent(lambda agent: agent.relays_push),
        ("pipeline.push.receiver", "pipeline.push.sender", "server.push"),
    ),
    "replicas": Feature(
        _any_agent(lambda agent: agent.has_replicas),
        ("pipeline.routing.replicas", "pipeline.inbound.merged_list", "server.replica_monitor"),
    ),
    "WebSockets": Feature(
        _any_agent(lambda agent: agent.protocol == "http"),
        ("pipeline.inbound.handshake_origin", "pipeline.websocket.session", "server.upstream.handshake"),
    ),
    "chains": Feature(_any_agent(_takes_users), ("pipeline.inbound.authn.chain",)),
    "handles": Feature(
        _any_agent(lambda agent: agent.takes_handles), ("pipeline.handles.life", "pipeline.outbound.behalf")
    ),
    "facts in metadata": Feature(_any_agent(lambda agent: agent.users.in_metadata), ("wire.trust_metadata",)),
    "archive": Feature(lambda config: config.archive, ("server.archiving", "archive.pruning")),
    "traces": Feature(lambda config: config.traces, ("pipeline.tracing", "telemetry.traces")),
    "key rotation": Feature(_any_agent(lambda agent: agent.other_key_files), ("crypto.key_links",)),
    "tokens": Feature(
        _any_agent(lambda agent: agent.callers.jwt or agent.users.login),
        ("directory.issuers", "pipeline.inbound.authn.claims"),
        ("joserfc.jwt",),
    ),
    "client certificates": Feature(
        _any_agent(lambda agent: "mtls" in agent.callers.accept),
        ("crypto.certificates", "wire.forwarded_cert"),
        ("cryptography.x509",),
    ),
}


def import_modules(config: Config) -> None:
    """Imports the proxy's modules that a config needs. Call this before the config serves a call."""
    for feature in _turned_on(config):
        for module in feature.modules:
            import_module(f"a2a_proxy.{module}")
    if _any_agent(_has_plugins)(config):
        default_tls.load_authorities()


def import_libraries(config: Config) -> None:
    """Imports the libraries that a config needs.

    These are slow, so a proxy that starts takes calls meanwhile.
    """
    for feature in _turned_on(config):
        for library in feature.libraries:
            import_module(library)
    if _any_agent(_takes_delegations)(config):
        delegation.import_library()


def _turned_on(config: Config) -> list[Feature]:
    return [feature for feature in FEATURES.values() if feature.is_on(config)]
