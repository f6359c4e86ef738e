"""Runs the operator's own functions on an admitted call."""

import asyncio
import inspect
import logging
import re
from collections.abc import Mapping
from copy import deepcopy

from multidict import CIMultiDictProxy

from a2a_proxy.config.models import Agent
from a2a_proxy.plugins import AdmittedCall, Refuse
from a2a_proxy.policy.facts import Facts
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import sort_headers

TIMEOUT_SECONDS = 5

_NAME = re.compile(r"(?!a2a-|x-a2a-|content-)[a-z0-9-]+", re.IGNORECASE | re.ASCII)
_VALUE = re.compile(r"[ -~]{0,8000}")


async def run(call: Call, agent: Agent, facts: Facts, skill: str) -> None:
    """Sets the headers that they return. Raises CALLER_DENIED if one refuses or fails."""
    seen = AdmittedCall(
        agent=agent.name,
        caller=facts.caller.name,
        method=facts.caller.method,
        score=facts.record.trust_score if facts.record else None,
        operation=call.name,
        binding=call.binding.value,
        version=call.version,
        skill=skill,
        user=facts.user_name,
        task=call.task,
        context=call.context,
        headers=CIMultiDictProxy(call.request.headers),
        params=call.params,
        user_scope=tuple(facts.grant.scope.split())
        if facts.grant
        else facts.user.scope
        if facts.user
        else (),
        user_claims=deepcopy(facts.user.claims) if facts.user else {},
        via=facts.user.via if facts.user else (),
    )
    for plugin in agent.interceptors:
        try:
            added = plugin.function(seen)
            if inspect.isawaitable(added):
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    added = await added
            call.request.headers.update(_checked({} if added is None else added))
        except Refuse as refused:
            raise Refusal(
                Reason.CALLER_DENIED, ascii(str(refused)[:500])[1:-1] or "an interceptor said no"
            ) from None
        except Exception as error:
            logs.log(logging.ERROR, "interceptor failed", interceptor=plugin.name, error=logs.where(error))
            advice = f"the interceptor {plugin.name} failed; tell the agent's operator"
            raise Refusal(Reason.CALLER_DENIED, advice) from None


def _checked(added: Mapping[str, str]) -> Mapping[str, str]:
    """An interceptor may not set what says who called, how the call is read, or how it is framed."""
    passing, _ = sort_headers(added.items())
    if len(passing) < len(added) or not all(
        _NAME.fullmatch(n) and _VALUE.fullmatch(v) for n, v in added.items()
    ):
        raise ValueError("a header that an interceptor may not set")
    return passing
