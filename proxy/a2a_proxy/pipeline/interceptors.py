"""Runs the operator's own functions on an admitted call, and on what comes back."""

import asyncio
import inspect
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

from multidict import CIMultiDictProxy

from a2a_proxy.config.values import Plugin
from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.plugins import AdmittedCall, AgentAnswer, Refuse
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import answer_content
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.content import Unreadable
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Headers, sort_headers

T = TypeVar("T")

TIMEOUT_SECONDS = 5

_WITHHELD = "the agent got the call, and its answer is withheld: "
_NAME = re.compile(r"(?!a2a-|x-a2a-|content-)[a-z0-9-]+", re.IGNORECASE | re.ASCII)
_VALUE = re.compile(r"[ -~]{0,8000}")


def admitted(variables: CallVariables, skill: str) -> AdmittedCall:
    call, facts = variables.call, variables.facts
    return AdmittedCall(
        agent=variables.agent.name,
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
        user_scope=facts.user_scope,
        user_claims=deepcopy(facts.user.claims) if facts.user else {},
        via=facts.user.via if facts.user else (),
        peer=variables.peer,
    )


async def run(plugins: Sequence[Plugin], call: AdmittedCall, headers: Headers) -> None:
    """Sets in `headers` what each returns. Raises CALLER_DENIED if one refuses or fails."""
    for plugin in plugins:
        headers.update(await _result(plugin, call, _checked_headers, Reason.CALLER_DENIED))


class AnswerInterceptors(NamedTuple):
    """Those of one attempt."""

    plugins: Sequence[Plugin]
    call: AdmittedCall  # It has no `params`, since a stream may last for hours.
    memory: Share
    most: int  # An answer that would take more bytes than this once parsed is withheld.

    async def check(self, call: Call, body: bytes, status: int | None = None) -> None:
        """Takes a whole answer, or with no `status` an event. Raises Refusal if one refuses or fails."""
        size, before = await offload(len(body), answer_content.parsed_size, call, body), self.memory.answer
        try:
            if size > self.most:
                raise Unreadable("parsing it would take over half of limits.buffered")
            self.memory.set_answer(before + size)
            document, text, data = await offload(len(body), answer_content.read, call, body, status)
            answer = AgentAnswer(self.call, status, body, document, text, data)
            for plugin in self.plugins:
                await _result(plugin, answer, _checked_nothing, Reason.INVALID_AGENT_RESPONSE, _WITHHELD)
        except Unreadable as cause:
            advice = f"{_WITHHELD}the answer interceptors cannot be shown it, since {cause}"
            raise Refusal(Reason.INVALID_AGENT_RESPONSE, advice) from None
        finally:
            self.memory.set_answer(before)


async def _result(
    plugin: Plugin, argument: object, checked: Callable[[Any], T], reason: Reason, preface: str = ""
) -> T:
    try:
        returned = plugin.function(argument)
        if inspect.isawaitable(returned):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                returned = await returned
        return checked(returned)
    except Refuse as refused:
        raise Refusal(
            reason, preface + (ascii(str(refused)[:500])[1:-1] or "an interceptor said no")
        ) from None
    except Exception as error:
        logs.log(logging.ERROR, "interceptor failed", interceptor=plugin.name, error=logs.where(error))
        advice = f"the interceptor {plugin.name} failed; tell the agent's operator"
        raise Refusal(reason, preface + advice) from None


def _checked_headers(added: Mapping[str, str] | None) -> Mapping[str, str]:
    """Validates the headers that an interceptor returned.

    An interceptor may not set what says who called, how the call is read, or how it is framed.
    """
    if added is None:
        return {}
    passing, _ = sort_headers(added.items())
    if len(passing) < len(added) or not all(
        _NAME.fullmatch(n) and _VALUE.fullmatch(v) for n, v in added.items()
    ):
        raise ValueError("a header that an interceptor may not set")
    return passing


def _checked_nothing(returned: object) -> None:
    """Raises ValueError if an answer interceptor returned a value, which would otherwise seem to work."""
    if returned is not None:
        raise ValueError("an answer interceptor returns None, or raises Refuse")
