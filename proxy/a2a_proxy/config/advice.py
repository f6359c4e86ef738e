"""Warns of settings that are valid, but are unsafe or can never match."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from a2a_proxy.config import list_advice, rule_checks, user_advice
from a2a_proxy.config.caller_conflicts import has_certificates
from a2a_proxy.config.errors import Fault, Keys
from a2a_proxy.config.loader import Loaded
from a2a_proxy.config.models import Agent, Config, Jwt, Targets
from a2a_proxy.config.values import Address, Globs

SHORT_TOKEN = 16

_NO_REGISTRY = "can never be met, since there is no `registry`"
_NO_WEBHOOKS = "refuses every webhook until `allow` lists their hosts"


def warnings(loaded: Loaded) -> list[str]:
    """Returns the warnings on a config. Each names the file, the line and the key."""
    config = loaded.config
    found = [*_listeners(config), *_certificates(config), *_settings(config)]
    for name, agent in config.agents.items():
        faults = [*_agent(agent, config), *rule_checks.advice(agent)]
        if agent.served:
            faults += (*_too_permissive(agent), *_unsatisfiable(agent, config))
        if agent.targets:
            faults += (*_targets(agent.targets, agent.gateway, config), *_passing_users(agent, agent.targets))
        found += (Fault(("agents", name, *fault.keys), fault.message) for fault in faults)
    return [loaded.document.describe(fault) for fault in found]


def _listeners(config: Config) -> Iterator[Fault]:
    agents = config.agents.values()
    for name, listener in (("inbound", config.inbound), ("outbound", config.outbound)):
        if not listener:
            continue
        for address, public in (
            (listener.listen, "public_url"),
            (listener.grpc_listen, "grpc_public_address"),
        ):
            if address and address.wildcard and public not in listener.model_fields_set:
                yield Fault((name, public), f"is not set, so cards send clients to {address}")
    if config.inbound and not any(agent.served or agent.receives_push for agent in agents):
        yield Fault(("inbound",), "serves nothing, since no agent has a `url` or is a `gateway`")
    if config.inbound and any(agent.users.has_page for agent in agents):
        harm = "take over a session of the consent page"
        yield from _cleartext(("inbound", "public_url"), config.inbound.public_url, harm)
    if config.outbound and not any(agent.targets and not agent.gateway for agent in agents):
        yield Fault(("outbound",), "refuses every call, since no agent has `targets`")
    if admin := config.admin:
        if not admin.token_file and not admin.listen.loopback:
            yield Fault(
                ("admin",), "serves only health and metrics, since it is off loopback with no `token_file`"
            )
        if admin.token_file and len(admin.token_file.text) < SHORT_TOKEN:
            yield _short_token(("admin", "token_file"))


def _certificates(config: Config) -> Iterator[Fault]:
    if not (inbound := config.inbound):
        return
    served = [agent.callers for agent in config.agents.values() if agent.served]
    has_others = any(method != "mtls" for callers in served for method in callers.accept)
    if inbound.grpc_listen and inbound.tls and inbound.tls.client_ca_file and has_others:
        why = "takes only callers with a certificate, since gRPC cannot ask for one without requiring it"
        yield Fault(("inbound", "grpc_listen"), why)
    if has_certificates(inbound) and not any("mtls" in each.accept or each.deny.patterns for each in served):
        keys = ("forwarded_client_cert",) if inbound.forwarded_client_cert else ("tls", "client_ca_file")
        yield Fault(("inbound", *keys), "names no caller, since no agent has `mtls` in `callers.accept`")
    for place, network in enumerate(inbound.trusted_proxies or ()):
        if network.prefixlen == 0:
            claimed = "address and any certificate" if inbound.forwarded_client_cert else "address"
            yield Fault(
                ("inbound", "trusted_proxies", place), f"lets whoever can connect claim any {claimed}"
            )


def _settings(config: Config) -> Iterator[Fault]:
    yield from _cleartext(("registry", "url"), config.registry.url, "change trust scores")
    if (config.registry.url or "").rstrip("/").endswith("/api"):
        yield Fault(
            ("registry", "url"), "ends in /api, which the proxy adds; every agent would look unregistered"
        )
    if (
        config.store.startswith("sqlite")
        and not Path(config.store.removeprefix("sqlite:///")).parent.is_dir()
    ):
        yield Fault(("store",), "is in a folder that does not exist")
    if config.archive and not any(agent.record == "bodies" for agent in config.agents.values()):
        for name in ("key_file", "retention"):
            if getattr(config.archive, name):
                yield Fault(("archive", name), "is only for bodies, and no agent has `record: bodies`")
    for place, network in enumerate(config.network.allow):
        if network.prefixlen == 0 or network.is_link_local:
            yield Fault(("network", "allow", place), "lets strangers' URLs reach cloud metadata services")
    if not config.network.proxy and (os.environ.get("HTTPS_PROXY") or os.environ.get("https_proxy")):
        yield Fault(
            ("network", "proxy"), "is not set, so HTTPS_PROXY is ignored; set it to `env` to use that"
        )
    if (egress := config.network.proxy) and not (egress.http or egress.https):
        why = "is `env`, and neither HTTPS_PROXY nor HTTP_PROXY is set, so all connections are direct"
        yield Fault(("network", "proxy"), why)
    if config.network.no_proxy and not egress:
        yield Fault(("network", "no_proxy"), "does nothing without `proxy`")
    if config.limits.buffered < config.limits.body:
        yield Fault(("limits", "buffered"), "is below `body`, so the largest requests never fit")


def _agent(agent: Agent, config: Config) -> Iterator[Fault]:
    if not agent.served and not agent.targets:
        yield Fault((), "does nothing, since it has neither `url` nor `targets`")
    if agent.url and not config.inbound:
        yield Fault(("url",), "is not served, since there is no `inbound`")
    if agent.shared_task_store and (agent.protocol == "http" or not agent.has_replicas):
        why = "`protocol: http` has no tasks" if agent.has_replicas else "`url` is neither a list nor dns+"
        yield Fault(("shared_task_store",), f"does nothing, since {why}")
    is_plain = any(urlsplit(url).scheme == "http" for url in agent.urls)
    if agent.credentials and agent.credentials.tls and is_plain:
        yield Fault(("credentials", "tls"), "is never shown, since `url` is plain http")
    if agent.webhooks.relay and not agent.webhooks.allow.patterns and agent.mode == "enforce":
        yield Fault(("webhooks", "relay"), _NO_WEBHOOKS)
    if agent.gateway and not config.inbound:
        yield Fault(("gateway",), "is not served, since there is no `inbound`")
    if agent.targets and not agent.gateway and not config.outbound:
        yield Fault(("targets",), "serves only `send` and `discover`, since there is no `outbound`")


def _too_permissive(agent: Agent) -> Iterator[Fault]:
    callers = agent.callers
    if agent.mode == "audit":
        yield Fault(("mode",), "is `audit`: calls that break the rules are logged and forwarded")
    screened = callers.min_trust or callers.require_registered
    if not screened and "anonymous" in callers.accept:
        yield Fault(("callers", "accept"), "admits callers with no credential")
    elif not screened and {"proof", "aletheia"} & {*callers.accept} and "did:key:z6Mk" in callers.allow:
        yield Fault(
            ("callers",), "admits anybody who makes a key; set `require_registered`, `min_trust` or `allow`"
        )
    if not callers.isolate_tasks:
        yield Fault(("callers", "isolate_tasks"), "is off: a caller can read and cancel the tasks of others")
    if callers.allow_unsigned_task_access:
        yield Fault(
            ("callers", "allow_unsigned_task_access"), "lets whoever learns a task's id read or cancel it"
        )
    if callers.api_key and callers.api_key.location == "query":
        yield Fault(("callers", "api_key", "in"), "puts keys in URLs, which other servers log")
    for place, jwt in enumerate(callers.jwt):
        yield from _issuer(("callers", "jwt", place), jwt, callers.jwt[:place])
    if agent.authzen:
        yield from _cleartext(("authzen", "url"), agent.authzen.url, "read calls and change decisions")
    if login := agent.users.login:
        yield from _cleartext(("users", "login", "issuer"), login.issuer, "sign in as any user")
    consent = callers.require_delegation or any(skill.delegation for skill in agent.skills.values())
    consent |= agent.users.wallets and any(
        r.then == "approve" and not r.approvers.patterns for r in agent.rules
    )
    takes_delegations = not agent.users.login or {"proof", "aletheia"} & {*callers.accept}
    if consent and takes_delegations and {"*", "0x*"} & {*agent.users.allow.patterns}:
        yield Fault(("users", "allow"), "counts a delegation from any wallet, and a caller can make one")
    if "*" in agent.webhooks.allow.patterns:
        yield Fault(("webhooks", "allow"), "lets callers point the agent at any host, internal ones too")


def _issuer(keys: Keys, jwt: Jwt, earlier: tuple[Jwt, ...]) -> Iterator[Fault]:
    if not jwt.jwks_file:
        source = "jwks_url" if jwt.jwks_url else "issuer"
        yield from _cleartext((*keys, source), jwt.jwks_url or jwt.issuer, "forge tokens")
    elif not any(each.suits(algorithm) for each in jwt.jwks_file for algorithm in jwt.algorithms):
        yield Fault((*keys, "jwks_file"), "has no key for any of `algorithms`, so every token is refused")
    for claim in (name for name, value in jwt.claims.items() if "*" in value):
        yield Fault((*keys, "claims", claim), "is no pattern: its * matches only a *. `allow` takes globs")
    if "//cognito-idp." in jwt.issuer and not {"token_use", "client_id"} & jwt.claims.keys():
        yield Fault((*keys, "claims"), "lacks `token_use: access`, so Cognito's ID tokens count too")
    for name in ("subject_claim", "jwks_file" if jwt.jwks_file else "jwks_url"):
        if any(each.issuer == jwt.issuer and getattr(each, name) != getattr(jwt, name) for each in earlier):
            why = "differs from that of an earlier entry for this issuer, so two callers can get one name"
            yield Fault((*keys, name), why)


def _unsatisfiable(agent: Agent, config: Config) -> Iterator[Fault]:
    callers = agent.callers
    if not callers.accept:
        yield Fault(("callers", "accept"), "is empty, so every call is refused")
    needs: dict[Keys, float] = {
        ("callers", "min_trust"): callers.min_trust,
        ("callers", "require_registered"): callers.require_registered,
        **{("skills", name, "min_trust"): skill.min_trust for name, skill in agent.skills.items()},
    }
    if not _has_registry(config):
        yield from (Fault(keys, _NO_REGISTRY) for keys, needed in needs.items() if needed)
    elif (callers.min_trust or callers.require_registered) and "anonymous" in callers.accept:
        key = "min_trust" if callers.min_trust else "require_registered"
        yield Fault(("callers", key), "refuses every `anonymous` caller, since no registry can list them")
    if callers.accept and not {"proof", "aletheia"} & {*callers.accept}:
        consents: dict[Keys, object] = {("callers", "require_delegation"): callers.require_delegation}
        if not agent.users.login:
            consents |= {
                ("skills", name, "delegation"): each.delegation for name, each in agent.skills.items()
            }
        unsigned = "can never be met: a delegation names a DID, and `accept` has neither proof nor aletheia"
        yield from (Fault(keys, unsigned) for keys, needed in consents.items() if needed)
    if agent.protocol == "http" and callers.accept == ("aletheia",):
        yield Fault(("callers", "accept"), "can never match: `protocol: http` reads no envelope")
    yield from list_advice.of_callers(callers, config.inbound)
    yield from user_advice.of_users(agent)
    for place, pattern in enumerate(agent.webhooks.allow.patterns):
        if "/" in pattern:
            yield Fault(("webhooks", "allow", place), "can never match: write a host, not a URL")
        elif not pattern.isascii() or pattern.endswith("."):
            cause = "can never match: write the host in ASCII (xn--), with no final dot"
            yield Fault(("webhooks", "allow", place), cause)


def _targets(targets: Targets, gateway: bool, config: Config) -> Iterator[Fault]:
    if not _has_registry(config):
        yield Fault(("targets",), "can reach no peer, since there is no `registry`")
    if targets.token_file and len(targets.token_file.text) < SHORT_TOKEN:
        yield _short_token(("targets", "token_file"))
    if targets.webhooks.relay and not targets.webhooks.allow.patterns:
        yield Fault(("targets", "webhooks", "relay"), _NO_WEBHOOKS)
    if targets.require_proof and gateway:
        why = "refuses every call: a gateway signs none, and a peer signs only its answer to a signed one"
        yield Fault(("targets", "require_proof"), why)
    elif targets.require_proof and "proof" not in targets.signatures:
        yield Fault(("targets", "require_proof"), "needs `proof` in `sign`: a signed answer refers to it")
    yield from list_advice.of_lists("targets", targets.allow, targets.deny, ["did:"])
    for peer, credential in targets.credentials.items():
        keys = ("targets", "credentials", peer)
        if peer in targets.deny or peer not in targets.allow:
            yield Fault(keys, "is never used, since `allow` and `deny` refuse that peer")
        if credential.oauth2:
            yield from _cleartext(
                (*keys, "oauth2", "token_url"),
                credential.oauth2.token_url,
                "read the secret" + (" and users' tokens" if credential.exchanges_token else ""),
            )


def _passing_users(agent: Agent, targets: Targets) -> Iterator[Fault]:
    if targets.pass_user and not agent.gateway and "proof" not in targets.signatures:
        yield Fault(("targets", "pass_user"), "needs `proof` in `sign`: a chain counts only beside a proof")
    for place, entry in enumerate(targets.pass_user):
        keys, (pattern,) = ("targets", "pass_user", place), entry.did.patterns
        for fault in list_advice.of_lists("targets", entry.did, Globs(), ["did:"]):
            yield Fault(keys, fault.message)
        if "?" not in pattern and any(pattern in each.did for each in targets.pass_user[:place]):
            yield Fault(keys, "is never used, since an earlier entry matches first")
    if targets.carries_user and not agent.served:
        name = "pass_user" if targets.pass_user else "require_user" if targets.require_user else "credentials"
        why = "can have a user only from a replica that serves this agent under the same name, with a `url`"
        yield Fault(("targets", name), why)
    elif targets.exchanges_tokens and not any(issuer.users for issuer in agent.callers.jwt):
        why = "has a token_exchange that can never work: no entry of `callers.jwt` has `users: true`"
        yield Fault(("targets", "credentials"), why)


def _cleartext(keys: Keys, url: str | None, harm: str) -> Iterator[Fault]:
    if url and url.startswith("http://") and not Address(urlsplit(url).hostname or "", 80).loopback:
        yield Fault(keys, f"is plain http, so anybody on the way can {harm}")


def _short_token(keys: Keys) -> Fault:
    return Fault(keys, f"holds a token of under {SHORT_TOKEN} characters, which can be guessed")


def _has_registry(config: Config) -> bool:
    return bool(config.registry.url or config.registry.file)
