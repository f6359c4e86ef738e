"""Tests a new config for `init`, by asking the agent for a task that does not exist.

That runs no model and changes nothing, and only the agent can answer it.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

from a2a_proxy.cli.calling import dialects, local
from a2a_proxy.cli.calling.local import Local
from a2a_proxy.config.errors import printable
from a2a_proxy.config.loader import Loaded
from a2a_proxy.config.models import Agent, Config, Listener
from a2a_proxy.config.values import Globs, Secret
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.server.listeners.listeners import StartError
from a2a_proxy.wire import cards, protobuf
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.operations import GRPC_SERVICES, V10
from a2a_proxy.wire.splice import literal
from a2a_proxy.wire.traffic import REFUSAL, TARGET, Binding


class TrialResult(NamedTuple):
    works: bool
    text: str  # This is printable, and a whole sentence.


async def call(loaded: Loaded) -> TrialResult:
    """Calls the config's one agent as `send` would: through the outbound listener, then the inbound one."""
    (agent,) = loaded.config.agents.values()
    agent = _as_did_key(agent)
    token, base = secrets.token_urlsafe(32), Base("did", agent.did).path
    with TemporaryDirectory() as folder:
        config = _for_trial(loaded.config, agent, token, Path(folder))
        try:
            async with local.serving(loaded, config, token) as proxy:
                async with proxy.request("GET", base + cards.PATHS[0], {"A2A-Version": V10}) as response:
                    card = _parsed(await response.read())
                if not response.ok:
                    return _refused(_message(card))
                if found := dialects.of_card(card, proxy.url):
                    return await _over_http(proxy, agent, found[0])
                return await _over_grpc(
                    agent, cards.interfaces(card)[0], {TARGET: base, "Trust-Token": token}
                )
        except StartError as error:
            return TrialResult(False, f"The proxy did not start: {error}.")


def _as_did_key(agent: Agent) -> Agent:
    """A did:web does not resolve until the proxy serves at its public URL."""
    identity = Identity(agent.identity.key.did, agent.identity.key)
    return agent.model_copy(update={"did": identity.did, "identity": identity, "path": ""})


def _for_trial(config: Config, agent: Agent, token: str, folder: Path) -> Config:
    """Takes free ports and a store that is thrown away, and admits only this process.

    Tasks are not isolated, since the proxy would otherwise answer for an unknown one itself.
    """
    assert config.inbound and config.outbound and agent.targets
    inbound, outbound = _on_free_ports(config.inbound), _on_free_ports(config.outbound)
    registry = folder / "registry.json"
    registry.write_text(json.dumps({"agents": [{"did": agent.did, "url": inbound.public_url}]}))
    callers = agent.callers.model_copy(update={"isolate_tasks": False, "allow": Globs((agent.did,))})
    targets = agent.targets.model_copy(update={"token_file": Secret(Path(), token)})
    return config.model_copy(
        update={
            "inbound": inbound,
            "outbound": outbound,
            "admin": None,
            "store": f"sqlite:///{folder / 'store.db'}",
            "registry": config.registry.model_copy(update={"file": registry}),
            "limits": config.limits.model_copy(update={"response": config.limits.card}),
            "agents": {agent.name: agent.model_copy(update={"callers": callers, "targets": targets})},
        }
    )


def _on_free_ports(listener: Listener) -> Listener:
    keys = ("listen", "grpc_listen") if listener.grpc_listen else ("listen",)
    return listener.model_validate({key: local.free_address() for key in keys})


async def _over_http(proxy: Local, agent: Agent, dialect: dialects.Dialect) -> TrialResult:
    task = str(uuid4())
    ask, headers = dialect.get(task), {"A2A-Version": V10} if dialect.version == V10 else {}
    async with proxy.request(ask.method, ask.path, headers, ask.body) as response:
        body, status = await response.read(), response.status
    document, spoken = _parsed(body), f"{dialect.binding} of A2A {dialect.version}"
    if REFUSAL in response.headers:
        return _refused(_message(document))
    if status in (401, 403):
        return _locked(agent, f"HTTP {status}")
    if dialect.binding is Binding.JSONRPC:
        is_a2a = "jsonrpc" in document
    else:  # A server's own 404 may repeat the path, and says nothing else of a task.
        is_a2a = bool(document) and b"task" in body.replace(f"/tasks/{task}".encode(), b"").lower()
    if not is_a2a and (300 <= status < 400 or status in (404, 405, 502, 503, 504)):
        what = "redirects calls" if status < 400 else "does not take calls"
        return TrialResult(
            False,
            f"The card's URL for {spoken} {what}: it answered HTTP {status}. "
            "Correct the card, or the agent's `url`, whose host the proxy uses in place of the card's.",
        )
    if not is_a2a and status >= 400:
        return TrialResult(
            status < 500, f"The agent was reached through the proxy, and answered GetTask with HTTP {status}."
        )
    if response.url.raw_path_qs != ask.path:
        spoken += ". It redirected the call first, so have its card give the URL that it serves"
    return _answered(spoken)


async def _over_grpc(agent: Agent, interface: cards.Listed, routing: dict[str, str]) -> TrialResult:
    import grpc

    method, task = f"/{GRPC_SERVICES[interface.version]}/GetTask", str(uuid4())
    field, value = ("id", task) if interface.version == V10 else ("name", f"tasks/{task}")
    request = protobuf.edit_request(method, b"", {field: literal(value)})
    metadata = [(name.lower(), text) for name, text in routing.items()] + [("a2a-version", interface.version)]
    async with grpc.aio.insecure_channel(interface.url, [("grpc.enable_http_proxy", 0)]) as channel:
        get_task: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
        try:
            await get_task(request, metadata=metadata)
        except grpc.aio.AioRpcError as error:
            if error.trailing_metadata().get_all(REFUSAL.lower()):
                return _refused(error.details() or "")
            if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                return _locked(agent, error.code().name)
    return _answered(f"gRPC of A2A {interface.version}")


def _answered(spoken: str) -> TrialResult:
    return TrialResult(True, f"The agent answered a call through the proxy: GetTask, on {spoken}.")


def _locked(agent: Agent, status: str) -> TrialResult:
    if agent.credentials:
        return TrialResult(False, f"The agent refused the call with {status}. Check its `credentials`.")
    return TrialResult(
        True,
        f"The agent was reached through the proxy, and asked for a credential with {status}. "
        "Each caller must send one, unless you set the agent's `credentials`.",
    )


def _refused(cause: str) -> TrialResult:
    return TrialResult(
        False,
        f"A call through the proxy failed: {printable(cause[:600])}.\n"
        "Calls go to the host of the agent's `url`, at the path and port that its card gives.",
    )


def _parsed(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(body), dict):
            return document
    return {}


def _message(refusal: dict[str, Any]) -> str:
    return str(refusal["error"]["message"])
