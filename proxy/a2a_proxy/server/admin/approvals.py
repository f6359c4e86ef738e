"""Lists the calls that are waiting for an approver on the consent page."""

from typing import Any

from a2a_proxy.consent.requests import Requests
from a2a_proxy.pipeline.runtime import Runtime

MAX_LISTED = 200  # for each rule


async def waiting(runtime: Runtime) -> dict[str, Any]:
    """Lists them oldest first. What a call says is for its approver alone, who must sign in at the `url`."""
    limits, total = runtime.config.limits, 0
    items: list[dict[str, Any]] = []
    for agent in runtime.config.agents.values():
        for rule in (each for each in agent.rules if each.approvers.patterns):
            requests = await Requests.of(runtime.store, agent, limits)
            found, more = await requests.waiting("", rule.name, slice(0, MAX_LISTED))
            total += len(found) + more
            items += (
                {
                    "agent": agent.name,
                    "rule": rule.name,
                    "caller": each.ask.caller or None,
                    "user": each.ask.user or None,
                    "approvers": rule.approvers.patterns,
                    "at": int((each.expires - 1 - limits.approval) * 1000),
                    "until": each.expires * 1000,
                    "url": each.url(runtime.consent_url, agent),
                }
                for each in found
            )
    return {"items": sorted(items, key=lambda item: item["at"]), "total": total}
