"""Sessions: a conversation and a delegation with each peer, kept for one user of a local agent.

The header `Trust-Scope` names one, so the routes and the docs call it a scope. It is not a permission.
Each user that a `Trust-Context` carries has sessions of their own.
"""

import asyncio
import hmac
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import orjson

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.did import is_did
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Delete, Key, PutFields, Step
from a2a_proxy.wire import bases, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import WAITING, Outcome
from a2a_proxy.wire.refusal import Reason, Refusal, malformed
from a2a_proxy.wire.splice import literal
from a2a_proxy.wire.traffic import Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.handles.parent import ParentCall
    from a2a_proxy.pipeline.outbound import behalf
else:
    behalf = LazyModule("a2a_proxy.pipeline.outbound.behalf")

LIFE_SECONDS = 3600
MAX_NAME = 256
MAX_DELEGATION = 16 * 1024


class Session:
    """What one `Trust-Scope` of a local agent holds for each peer."""

    def __init__(
        self,
        secrets: Secrets,
        name: str,
        key: Key,
        capability: str,
        conversations: dict[str, str],
        delegations: dict[str, str],
    ) -> None:
        self._secrets = secrets
        self.name = name
        self._key = key  # of the conversations
        self._capability = capability and keys.fingerprint("capability", capability)
        self._conversations = conversations
        self._delegations = delegations

    @property
    def sub(self) -> str:
        """This tells the peer one user from another, and not who they are."""
        return b64(hmac.digest(self._secrets.derive("scope"), self.name.encode(), "sha256")[:16])

    def remembered_peer(self) -> str:
        """Returns the DID that the session last used under the call's capability, if any."""
        return str(self._recall(self._capability).get("did", ""))

    def ids_for(self, call: Call, peer: str) -> dict[str, str]:
        """Returns the ids to fill in. A message that names another conversation is left alone."""
        last = self._recall(keys.fingerprint(peer))
        context, task = last.get("context", ""), last.get("task", "")
        if not call.message or call.context not in ("", context) or call.task not in ("", task):
            return {}
        missing = {"contextId": not call.context and context, "taskId": not call.task and task}
        return {name: value for name, value in missing.items() if value}

    def delegation_for(self, peer: str) -> bytes | None:
        stored = self._delegations.get(keys.fingerprint(peer))
        expires, _, envelope = (stored or "0 ").partition(" ")
        return envelope.encode() if int(expires) >= time.time() else None

    def update(
        self, call: Call, peer: str, filled: dict[str, str], refusal: str, outcome: Outcome
    ) -> Sequence[Step]:
        """Follows the conversation with a peer, given the ids that were `filled` in and the peer's answer."""
        field = keys.fingerprint(peer)
        last, task = self._recall(field), outcome.task if outcome.state in WAITING else ""
        ours = outcome.contexts[:1] == (last.get("context"),)
        followed = ours and (outcome.task == last.get("task") or bool(task and not last.get("task")))
        if outcome.is_error and call.message and last.get("task") and call.task in ("", last["task"]):
            last["task"] = ""  # The task may be gone, so it is not named again.
        elif filled and refusal == Reason.TASK_NOT_FOUND and not call.tasks:
            last = {}  # The peer no longer knows the context.
        elif refusal and outcome.is_message:
            pass  # A flow request comes from the peer's proxy, and the retry must find all as it was.
        elif not (outcome.contexts and (call.message or followed)):
            return ()
        elif outcome.state or outcome.is_message or outcome.contexts[0] != last.get("context"):
            last = {"context": outcome.contexts[0], "task": task}
        at = {"at": int(time.time())}
        fields = {field: orjson.dumps(last | at).decode()}
        if self._capability:
            fields[self._capability] = orjson.dumps({"did": peer} | at).decode()
        self._conversations |= fields
        return [PutFields(self._key, fields, LIFE_SECONDS)]

    def _recall(self, field: str) -> dict[str, Any]:
        """The map lives as long as its newest field, so each has its own time."""
        value: dict[str, Any] = orjson.loads(self._conversations.get(field, '{"at":0}'))
        return value if time.time() - value["at"] < LIFE_SECONDS else {}


async def load(ctx: Context, sender: Agent, parent: "ParentCall | None", capability: str) -> Session | None:
    """Returns the session that the call names as `Trust-Scope`, if it names one."""
    if (name := ctx.call.request.trust.get("Trust-Scope")) is None:
        return None
    name, store = bases.checked(name, "Trust-Scope", MAX_NAME), ctx.runtime.store
    both = _keys(sender, parent, name)
    conversations, delegations = await asyncio.gather(*map(store.fields, both))
    secrets = await keyring.secrets(store, sender.identity)
    return Session(secrets, name, both[0], capability, conversations, delegations)


async def manage(ctx: Context, entrance: Entrance, path: str) -> Reply:
    """Serves the routes under `/scopes`. `path` is what follows that."""
    ctx.record.document = "scope"
    request, store, sender = ctx.call.request, ctx.runtime.store, entrance.agent
    parent = await behalf.load(ctx, entrance) if entrance.targets.carries_user else None
    steps: list[Step]
    match request.method, path.strip("/").split("/"):
        case "DELETE", [raw]:
            steps = [*map(Delete, _keys(sender, parent, bases.name(raw, "a scope", MAX_NAME)))]
        case "PUT" | "DELETE", [raw, "delegations", raw_peer]:
            _, key = _keys(sender, parent, bases.name(raw, "a scope", MAX_NAME))
            if not is_did(peer := bases.split(f"/did/{raw_peer}")[0].name):
                raise malformed("the last segment must be the peer's DID")
            if request.method == "PUT":
                store.require_room()
            value, life = await _verified(request.body, sender) if request.method == "PUT" else (None, 1)
            steps = [PutFields(key, {keys.fingerprint(peer): value}, life)]
        case _:
            advice = "use PUT or DELETE /scopes/SCOPE/delegations/PEER_DID, or DELETE /scopes/SCOPE"
            raise Refusal(Reason.AGENT_NOT_FOUND, advice)
    await store.apply(steps)
    return Reply(204)


def _keys(sender: Agent, parent: "ParentCall | None", name: str) -> tuple[Key, Key]:
    """Returns those of a session's conversations and of its delegations."""
    user = parent.user.name if parent and parent.user else ""
    return keys.scope_conversations(sender.did, name, user), keys.scope_delegations(sender.did, name, user)


async def _verified(body: bytes, sender: Agent) -> tuple[str, int]:
    """Returns a delegation as it is stored, and the seconds that it has left."""
    if len(body) > MAX_DELEGATION:
        raise Refusal(Reason.TOO_LARGE, f"a delegation is at most {MAX_DELEGATION} bytes")
    envelope, now = strict_json.parse(body, 8, 1000), time.time()
    grant = await asyncio.to_thread(delegation.recover, *delegation.read(envelope, sender.did, now))
    return f"{grant.expires} {literal(envelope).decode()}", grant.expires - int(now) + 1
