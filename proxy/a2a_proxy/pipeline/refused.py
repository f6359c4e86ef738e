"""Describes a refused call for the list of recent refusals: its apparent caller, and the setting at fault."""

import re
import time
from contextlib import suppress
from functools import lru_cache
from zlib import crc32

import orjson

from a2a_proxy.config.errors import Keys
from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import envelope, jws, proof
from a2a_proxy.crypto.did import is_did
from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import RefusalDetail, shortened
from a2a_proxy.telemetry.refusals import RefusedCall
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import PROOF

MAX_NAME = 512

_OF_THE_PROXY = ("limits", "network", "registry", "retention", "inbound")
_SECTIONS = "|".join(("callers", "targets", "users", "webhooks", *_OF_THE_PROXY))
# The first alternative passes over what `quoted` wrote, which is the caller's own text.
_SETTING = re.compile(rf"""(?<![^\s`(])(?:(['"]).*?(?<!\\)\1|((?:{_SECTIONS})\.[a-z_]+|authzen)\b)""")


def note(ctx: Context) -> None:
    """Lists the refusal of a request that has ended, and the one that audit mode spared it."""
    record = ctx.record
    if record.waiver:
        _add(ctx, record.would_refuse, record.waiver, is_waived=True)
    if record.outcome in Reason.__members__ and record.document != "health":
        by_peer = RefusalDetail(record.detail, record.status or 0, "", 0)
        _add(ctx, record.outcome, record.refusal or by_peer, is_waived=False)


def is_known(ctx: Context, name: str) -> bool:
    """Tells whether the operator or a registry has listed a name, which not just anybody can make up."""
    record, runtime, facts = ctx.record, ctx.runtime, ctx.facts
    entry = (record.peer and record.peer.entry) if record.side == "outbound" else (facts and facts.record)
    if entry or name in runtime.registry.file.by_did or name in runtime.local_dids or name.startswith("key:"):
        return True
    if record.agent and name in record.agent.callers.allow.patterns:
        return True
    return bool(runtime.registry.http and runtime.registry.http.agents.fresh(name))


def _add(ctx: Context, reason: str, cause: RefusalDetail, is_waived: bool) -> None:
    record, agent, is_inbound = ctx.record, ctx.record.agent, ctx.record.side == "inbound"
    own, peer = agent.did if agent else None, record.peer.did if record.peer else None
    proved = (record.caller and record.caller.name) if is_inbound else own
    caller = proved or (_claimed(ctx) if is_inbound else "")
    keys = _setting(agent, cause) if is_waived or record.refusal else ()
    refused: RefusedCall = {
        "at": int(time.time() * 1000),
        "request_id": record.request_id,
        "side": record.side,
        "agent": agent.name if agent else None,
        "outcome": reason,
        "status": record.status,
        "detail": shortened(cause.advice),
        "caller": caller[:MAX_NAME] or None,
        "verified": bool(proved),
        "callee": own if is_inbound else peer,
        "peer": peer if is_inbound else None,
        "operation": record.operation or record.document or None,
        "rule": cause.rule or None,
        "setting": ".".join(key for key in keys if isinstance(key, str)) or None,
        "line": _line(ctx, agent, keys),
        "waived": is_waived,
        "has_receipt": record.has_receipt,
    }
    if not proved:  # Sixteen bits of a hash tell clients apart, and keep no address.
        refused["source"] = crc32(ctx.client.address.encode()) & 0xFFFF
    ctx.runtime.services.refusals.add(refused, bool(caller) and is_known(ctx, caller))


def _claimed(ctx: Context) -> str:
    """Returns the name that a proof, an envelope or a bearer token gives. Nothing here verifies it."""
    request, message, agent = ctx.call.request, ctx.call.message, ctx.record.agent
    if token := request.trust.get(PROOF):
        with suppress(ValueError):
            if is_did(signer := jws.parse(token, proof.CALL).claims.get("iss")):
                return str(signer)
    sent = message.metadata.get(envelope.KEY) if message else None
    if isinstance(sent, dict) and is_did(signer := sent.get("senderDid")):
        return str(signer)
    if agent and "jwt" in agent.callers.accept:  # Any other agent's bearer token is not the proxy's to read.
        with suppress(ValueError, LookupError, TypeError):
            claims = orjson.loads(unb64(request.headers["Authorization"].split(".")[1]))
            issuer = claims["iss"]
            naming = next((each.subject_claim for each in agent.callers.jwt if each.issuer == issuer), "sub")
            if isinstance(issuer, str) and isinstance(subject := claims[naming], str | int):
                return caller_names.of_token(issuer[:MAX_NAME], str(subject)[:MAX_NAME])
    return ""


def _setting(agent: Agent | None, cause: RefusalDetail) -> Keys:
    """Returns the path of the setting that refused the call.

    A rule of the policy gives its keys. Any other refusal names its setting in its advice.
    """
    named = _named_in(cause.advice)
    if agent and cause.rule:
        targets = agent.targets if named == ("targets", "rules") else None
        keys, rules = (named, targets.rules) if targets else (("rules",), agent.rules)
        return (*keys, *(place for place, rule in enumerate(rules) if rule.name == cause.rule))
    return named if named[: len(cause.setting)] == cause.setting else cause.setting


@lru_cache(maxsize=256)
def _named_in(advice: str) -> Keys:
    return next((tuple(found[2].split(".")) for found in _SETTING.finditer(advice) if found[2]), ())


def _line(ctx: Context, agent: Agent | None, keys: Keys) -> str | None:
    """Returns None for a setting that has its default."""
    if not keys:
        return None
    document = ctx.runtime.services.document
    under = ("agents", agent.name) if agent and keys[0] not in _OF_THE_PROXY else ()
    line = document.line(*under, *keys)
    return f"{document.path}:{line}" if line else None
