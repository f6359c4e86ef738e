"""The admin API's routes that show calls. Each raises ValueError for a bad parameter."""

from collections.abc import Mapping
from typing import Any

from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts import query
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.server.admin import agents, parameters
from a2a_proxy.server.admin.parameters import Asked
from a2a_proxy.telemetry.refusals import RefusedCall


async def receipts(runtime: Runtime, asked: Asked) -> dict[str, Any]:
    limit, cursor = parameters.whole(asked, "limit", 50, query.MAX_LIMIT), asked.pop("cursor", None)
    newest_first = parameters.choice(asked, "order", "newest", "oldest") != "oldest"
    wanted = await agents.with_names(runtime, Filter.parse(asked))
    return (await query.page(runtime.store, wanted, limit, cursor, newest_first=newest_first))._asdict()


async def refusals(runtime: Runtime, asked: Asked) -> dict[str, Any]:
    limit = parameters.whole(asked, "limit", 50, query.MAX_LIMIT)
    waived = parameters.choice(asked, "waived", "true", "false")
    wanted = await agents.with_names(runtime, Filter.parse(asked))
    recent, problem = await runtime.services.refusals.recent()
    found = [
        each
        for each in recent
        if waived in ("", str(each["waived"]).lower()) and wanted.matches(_as_receipt(each, bool(waived)))
    ]
    return {"items": found[:limit], "total": len(found), "problem": problem}


def _as_receipt(refused: RefusedCall, asks_for_waived: bool) -> Mapping[str, Any]:
    """A reason alone finds no waived refusal, as among receipts, unless those were asked for."""
    if not refused["waived"]:
        return refused
    reason = refused["outcome"]
    return {**refused, "would_refuse": reason, "outcome": reason if asks_for_waived else ""}
