"""`GET /discover`: the registry's agents that a local agent may call."""

import asyncio
import json
import math
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Any
from urllib.parse import parse_qsl

from a2a_proxy.config.models import Targets
from a2a_proxy.directory.listing import Found
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import peers
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import targets as rules
from a2a_proxy.wire import bases
from a2a_proxy.wire.refusal import malformed, quoted
from a2a_proxy.wire.registry import Record
from a2a_proxy.wire.traffic import Reply, json_reply

DEFAULT_LIMIT = 20
MAX_LIMIT = 1000
PROBES_AT_ONCE = 50

_PARAMETERS = ("capability", "query", "min_trust", "live", "limit", "page")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


async def reply(ctx: Context, entrance: Entrance) -> Reply:
    """Lists the matching agents. A gateway's list gives the URLs under it, and never those behind it."""
    ctx.record.document = "discover"
    targets, gateway_url = entrance.targets, entrance.url if entrance.agent.gateway else ""
    asked, blocks = _parameters(ctx.call.request.query), ctx.runtime.services.blocks
    minimum = _number(asked, "min_trust", 0, 0, 100)
    limit, page = (
        int(_number(asked, "limit", DEFAULT_LIMIT, 1, MAX_LIMIT)),
        int(_number(asked, "page", 1, 1, 10**4)),
    )
    only_live = _FLAGS.get(asked["live"].lower()) if "live" in asked else targets.require_live
    if only_live is None:
        raise malformed("live must be true or false")

    def allowed(record: Record) -> bool:
        objection = rules.objection(targets, record) or blocks.known_objection([record.did])
        return (record.trust_score or 0) >= minimum and not objection

    found = await ctx.runtime.registry.find(
        asked.get("capability", ""), asked.get("query", ""), max(minimum, targets.min_trust), only_live
    )
    listed = await _listed(ctx.runtime, targets, found, allowed, only_live, (page - 1) * limit, limit + 1)
    items = [_shown(record, live, gateway_url) for record, live in listed[:limit]]
    body = {"items": items, "page": page, "limit": limit, "more": len(listed) > limit}
    return json_reply(json.dumps(body).encode())


async def _listed(
    runtime: Runtime,
    targets: Targets,
    found: Found,
    allowed: Callable[[Record], bool],
    only_live: bool,
    skip: int,
    count: int,
) -> list[tuple[Record, bool]]:
    """Returns `count` agents by trust, after the first `skip`. Only as many are probed as that takes."""
    listed: list[tuple[Record, bool]] = []
    async with aclosing(found.parts(by_trust=True)) as parts:
        async for part in parts:
            records = list(filter(allowed, part))
            if not only_live:  # Those that are skipped need no probe.
                records, skip = records[skip:], max(0, skip - len(records))
            listed += await with_liveness(runtime, targets, records, only_live, skip + count - len(listed))
            if len(listed) == skip + count:
                break
    return listed[skip:]


async def with_liveness(
    runtime: Runtime, targets: Targets | None, records: Sequence[Record], only_live: bool, count: int
) -> list[tuple[Record, bool]]:
    """Returns the first `count`."""
    listed: list[tuple[Record, bool]] = []
    for start in range(0, len(records), PROBES_AT_ONCE):
        batch = records[start : start + PROBES_AT_ONCE]
        lives = await asyncio.gather(*(peers.is_live(runtime, record, targets) for record in batch))
        listed += [(record, live) for record, live in zip(batch, lives, strict=True) if live or not only_live]
        if len(listed) >= count:
            break
    return listed[:count]


def _parameters(query: str) -> dict[str, str]:
    asked = dict(parse_qsl(query))
    for name, value in asked.items():
        if name not in _PARAMETERS:
            raise malformed(f"unknown parameter {quoted(name)}; the parameters are {', '.join(_PARAMETERS)}")
        bases.checked(value, name, bases.MAX_LENGTHS["capability"])
    return asked


def _number(asked: dict[str, str], name: str, default: float, least: int, most: int) -> float:
    try:
        value = float(asked.get(name, default))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise malformed(f"{name} must be a number from {least} to {most}")
    return value


def _shown(record: Record, live: bool, gateway_url: str) -> dict[str, Any]:
    fields = record.to_json(live)
    if not gateway_url:
        return fields
    public = (
        "did",
        "name",
        "description",
        "status",
        "trustScore",
        "isLive",
        "isBattleTested",
        "capabilities",
    )
    url = gateway_url + bases.Base("did", record.did).path
    return {name: fields[name] for name in public if name in fields} | {"url": url}
