"""The admin API's view of the config's agents and the registry's."""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any

from a2a_proxy.crypto.did import is_did
from a2a_proxy.directory.listing import Found, Listing
from a2a_proxy.pipeline.routing import discover
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.server.admin import parameters
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record

MAX_AGENTS = 1000
MAX_DIDS = 100


async def listed(runtime: Runtime, asked: parameters.Asked, dids: list[str]) -> dict[str, Any]:
    """Lists this config's agents, and of the registry's the named ones, or else the most trusted."""
    limit, text = parameters.whole(asked, "limit", 100, MAX_AGENTS), asked.get("q", "").strip().casefold()
    if len(dids) > MAX_DIDS:
        raise ValueError(f"`did` can be given at most {MAX_DIDS} times")
    everyone, failure = await _everyone(runtime)
    agents = runtime.config.agents.values()
    own = await _records(runtime, (agent.did for agent in agents), failure)
    if dids:
        records = await _records(runtime, map(str.strip, dids), failure)
        total = len(records)
    else:
        records, total = await _containing(everyone, text, limit)
    wanted = list(dict.fromkeys(own + records))
    with_liveness = await discover.with_liveness(runtime, None, wanted, False, len(wanted))
    shown = {record.did: record.to_json(is_live) for record, is_live in with_liveness}
    local = [
        {
            "name": a.name,
            "did": a.did,
            "url": runtime.public_urls.get(a.name),
            "mode": a.mode,
            "gateway": a.gateway,
            "record": shown.get(a.did),
        }
        for a in agents
    ]
    items = [shown[record.did] for record in records]
    return {"local": local, "items": items, "total": total, "registryError": failure}


async def with_names(runtime: Runtime, wanted: Filter) -> Filter:
    """Lets a filter's `party` find parties by their names in the config and the registry."""
    if not wanted.party:
        return wanted
    wanted = wanted.with_names((agent.did, agent.name) for agent in runtime.config.agents.values())
    everyone, _ = await _everyone(runtime)
    every_caller = Listing(runtime.registry.file.records, ())  # Those without a DID are in no other listing.
    async for part in everyone._replace(local=every_caller).parts(by_trust=False):
        wanted = wanted.with_names((record.did, record.name) for record in part)
    return wanted


async def _everyone(runtime: Runtime) -> tuple[Found, str | None]:
    """Also returns why the HTTP registry failed, if it did."""
    try:
        return await runtime.registry.find(""), None
    except Refusal as refusal:
        return Found(runtime.registry.file.having("")), str(refusal)


async def _containing(everyone: Found, text: str, limit: int) -> tuple[list[Record], int]:
    """Returns the most trusted of those that have the text in their name or DID, and the number of all."""
    found: list[Record] = []
    async with aclosing(everyone.parts(by_trust=True)) as parts:
        async for part in parts:
            found += (each for each in part if text in each.name.casefold() or text in each.did.casefold())
            if not text and len(found) >= limit:
                return found[:limit], everyone.total()
    return found[:limit], len(found)


async def _records(runtime: Runtime, names: Iterable[str], failure: str | None) -> list[Record]:
    """An HTTP registry that has just failed is not waited for again."""

    async def record(name: str) -> Record | None:
        try:
            return await runtime.registry.caller(name, is_did(name) and not failure)
        except Refusal:
            return None

    return [found for found in await asyncio.gather(*map(record, dict.fromkeys(names))) if found]
