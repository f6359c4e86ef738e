"""The admin API, under `/api/`."""

import asyncio
import json
import logging
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from a2a_proxy.crypto import delegation, money
from a2a_proxy.directory import client
from a2a_proxy.pipeline.routing import discover
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts import query
from a2a_proxy.store import keys
from a2a_proxy.store.base import Delete, Put
from a2a_proxy.telemetry import logs
from a2a_proxy.telemetry.stats import MAX_MINUTES
from a2a_proxy.wire import bases, caller_names, strict_json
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
                value = await _grant(
                    runtime, await _user(unquote(user)), bases.name(nonce, "nonce", delegation.MAX_TEXT)
                )
            case "POST" | "DELETE", ["api", "revocations"]:
                value = await _revoke(runtime, await _body(incoming), incoming.method == "POST")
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


async def _revoke(runtime: Runtime, body: Any, revoked: bool) -> dict[str, Any]:
    if not isinstance(body, dict) or not isinstance(body.get("user"), str) or body.keys() - {"user", "nonce"}:
        raise ValueError('the body must be {"user": USER}, with "nonce" to name one grant')
    user, nonce = await _user(body["user"]), body.get("nonce")
    if not (nonce is None or isinstance(nonce, str)):
        raise ValueError("nonce must be text")
    if nonce is not None:
        bases.checked(nonce, "nonce", delegation.MAX_TEXT)
    key = keys.revocation(user, nonce)
    await runtime.store.append(
        [], [Put(key, "1", None) if revoked else Delete(key)]
    )  # A full store takes it.
    logs.log(logging.INFO, "revocation", user=user, nonce=nonce, revoked=revoked)
    revoked = revoked or any(await runtime.store.get([keys.revocation(user, None)]))  # all the user's may be
    return {"user": user, "nonce": nonce, "revoked": revoked}


async def _user(text: str) -> str:
    if (named := caller_names.read(text.strip())) and named[1] == "jwt":
        return named[0]
    return await asyncio.to_thread(delegation.checksummed, text.strip())  # its first use imports for a while


async def _body(incoming: web.BaseRequest) -> Any:
    if (body := await client.read(incoming.content, MAX_BODY)) is None:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than {MAX_BODY} bytes")
    return strict_json.parse(body, 8, 100)


def _whole(asked: dict[str, str], name: str, default: int, most: int) -> int:
    text = asked.pop(name, "") or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= most):
        raise ValueError(f"`{name}` must be 1 to {most}")
    return int(text)
