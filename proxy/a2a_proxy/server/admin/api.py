"""The admin API, under `/api/`."""

import json
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from a2a_proxy.crypto import delegation, money
from a2a_proxy.directory import client
from a2a_proxy.incidents import blocks, revocations
from a2a_proxy.pipeline.routing import discover
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts import query
from a2a_proxy.server.admin import incidents
from a2a_proxy.store import keys
from a2a_proxy.telemetry.stats import MAX_MINUTES
from a2a_proxy.wire import bases, strict_json
from a2a_proxy.wire.refusal import Reason, Refusal, malformed, quoted
from a2a_proxy.wire.traffic import Reply, json_reply

MAX_BODY = 16 * 1024
MAX_AGENTS = 1000


async def answer(runtime: Runtime, incoming: web.BaseRequest, path: str) -> Reply:
    asked = dict(incoming.query)
    try:
        match incoming.method, path.strip("/").split("/"):
            case "GET", ["api", "stats"]:
                value = await runtime.services.stats.summary(_whole(asked, "minutes", 60, MAX_MINUTES))
            case "GET", ["api", "receipts"]:
                value = await _receipts(runtime, asked)
            case "GET", ["api", "agents"]:
                value = await _agents(runtime, _whole(asked, "limit", 100, MAX_AGENTS))
            case "GET", ["api", "replicas"]:
                value = {"items": [runtime.services.replicas.of(a).to_json() for a in runtime.replicated]}
            case "GET", ["api", "grants", user, nonce]:
                user = await incidents.user(unquote(user))
                value = await _grant(runtime, user, bases.name(nonce, "nonce", delegation.MAX_TEXT))
            case "GET", ["api", "revocations"]:
                value = {"items": await revocations.listed(runtime.store)}
            case "POST" | "DELETE", ["api", "revocations"]:
                value = await incidents.revoke(runtime, await _body(incoming), incoming.method == "POST")
            case "GET", ["api", "blocks"]:
                value = {"items": [each.to_json() for each in await blocks.listed(runtime.store)]}
            case "POST", ["api", "blocks"]:
                value = await incidents.block(runtime, await _body(incoming))
            case "DELETE", ["api", "blocks"]:
                value = await incidents.unblock(runtime, await _body(incoming))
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


async def _receipts(runtime: Runtime, asked: dict[str, str]) -> dict[str, Any]:
    limit, cursor = _whole(asked, "limit", 50, query.MAX_LIMIT), asked.pop("cursor", None)
    return (await query.page(runtime.store, query.Filter.parse(asked), limit, cursor))._asdict()


async def _agents(runtime: Runtime, limit: int) -> dict[str, Any]:
    """Lists the agents of this config, and the registry's by trust."""
    local = [
        {
            "name": a.name,
            "did": a.did,
            "url": runtime.public_urls.get(a.name),
            "mode": a.mode,
            "gateway": a.gateway,
        }
        for a in runtime.config.agents.values()
    ]
    listed, total, failure = await discover.most_trusted(runtime, limit)
    items = [record.to_json(live) for record, live in listed]
    return {"local": local, "items": items, "total": total, "registryError": failure}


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


async def _body(incoming: web.BaseRequest) -> Any:
    if (body := await client.read(incoming.content, MAX_BODY)) is None:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than {MAX_BODY} bytes")
    return strict_json.parse(body, 8, 100)


def _whole(asked: dict[str, str], name: str, default: int, most: int) -> int:
    text = asked.pop(name, "") or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= most):
        raise ValueError(f"`{name}` must be 1 to {most}")
    return int(text)
