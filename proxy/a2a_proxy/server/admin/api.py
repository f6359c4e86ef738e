"""The admin API, under `/api/`."""

import json
from typing import Any
from urllib.parse import unquote

from a2a_proxy.crypto import delegation, money
from a2a_proxy.incidents import blocks, revocations
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.server import web
from a2a_proxy.server.admin import (
    agents,
    approvals,
    calls,
    conversation,
    incidents,
    parameters,
    status,
    trees,
)
from a2a_proxy.server.state import ServerState
from a2a_proxy.store import keys
from a2a_proxy.telemetry.stats import MAX_MINUTES
from a2a_proxy.wire import bases
from a2a_proxy.wire.refusal import Reason, Refusal, malformed, quoted
from a2a_proxy.wire.traffic import Reply, json_reply


async def answer(state: ServerState, incoming: web.BaseRequest, path: str) -> Reply:
    runtime, asked = state.runtime, dict(incoming.query)
    try:
        match incoming.method, path.strip("/").split("/"):
            case "GET", ["api", "status"]:
                value = await status.of_replica(state)
            case "GET", ["api", "stats"]:
                minutes = parameters.whole(asked, "minutes", 60, MAX_MINUTES)
                local = {agent.name: agent.did for agent in runtime.config.agents.values()}
                value = await runtime.services.stats.summary(minutes, local)
            case "GET", ["api", "receipts"]:
                value = await calls.receipts(runtime, asked)
            case "GET", ["api", "refusals"]:
                value = await calls.refusals(runtime, asked)
            case "GET", ["api", "trees"]:
                value = await trees.of_txn(runtime, asked)
            case "GET", ["api", "conversation"]:
                value = await conversation.read(state, asked, incoming.remote)
            case "GET", ["api", "approvals"]:
                value = await approvals.waiting(runtime)
            case "GET", ["api", "agents"]:
                value = await agents.listed(runtime, asked, incoming.query.getall("did", []))
            case "GET", ["api", "replicas"]:
                value = {"items": [runtime.services.replicas.of(a).to_json() for a in runtime.replicated]}
            case "GET", ["api", "grants", user, nonce]:
                user = await incidents.user(unquote(user))
                value = await _grant(runtime, user, bases.name(nonce, "nonce", delegation.MAX_TEXT))
            case "GET", ["api", "revocations"]:
                value = {"items": await revocations.listed(runtime.store)}
            case "POST" | "DELETE", ["api", "revocations"]:
                value = await incidents.revoke(
                    runtime, await parameters.body(incoming), incoming.method == "POST"
                )
            case "GET", ["api", "blocks"]:
                value = {"items": [each.to_json() for each in await blocks.listed(runtime.store)]}
            case "POST", ["api", "blocks"]:
                value = await incidents.block(runtime, await parameters.body(incoming))
            case "DELETE", ["api", "blocks"]:
                value = await incidents.unblock(runtime, await parameters.body(incoming))
            case "DELETE", ["api", "cache", *named] if len(named) < 2:
                did = bases.split(f"/did/{named[0]}")[0].name if named else None
                runtime.directory.forget(did)
                runtime.services.passed_over.clear()
                value = {"forgotten": did or "all"}
            case _:
                advice = (
                    f"the admin listener has no {incoming.method} {quoted(unquote(path))}; see the reference"
                )
                raise Refusal(Reason.AGENT_NOT_FOUND, advice)
    except ValueError as error:
        raise malformed(str(error)) from None
    return json_reply(json.dumps(value).encode())


async def _grant(runtime: Runtime, user: str, nonce: str) -> dict[str, Any]:
    consents = (
        skill.delegation for agent in runtime.config.agents.values() for skill in agent.skills.values()
    )
    currencies = sorted({consent.price.currency for consent in consents if consent and consent.price})
    wanted = [keys.revocation(user, None), keys.revocation(user, nonce)]
    found = await runtime.store.get(wanted + [keys.spend(user, nonce, currency) for currency in currencies])
    spent = {
        currency: money.decimal(int(units or 0))
        for currency, units in zip(currencies, found[2:], strict=True)
    }
    return {"user": user, "nonce": nonce, "revoked": any(found[:2]), "spent": spent}
