"""Sends an admitted call to the agent behind the inbound listener, and edits the two answers that need it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.lists import Lister
from a2a_proxy.pipeline.owners import Owners
from a2a_proxy.wire import answers, cards
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.traffic import Reply, Request, Trust


async def to_agent(
    exchange: Exchange, agent: Agent, owners: Owners, to: Interface, trust: Trust, request: Request
) -> Reply:
    call, runtime = exchange.call, exchange.runtime

    async def send(request: Request) -> Reply:
        reply = await runtime.transport.send(to, request, trust, runtime.config.limits.response)
        reply.trust = {}
        return reply

    if call.operation.gives == "tasks" and agent.callers.isolate_tasks:
        return await Lister(replace(call, request=request), agent, owners, send).reply()
    return await send(request)


async def rewrite_card(exchange: Exchange, reply: Reply, rewrite: Callable[[Card], Awaitable[Card]]) -> None:
    """An extended card lists interfaces too, and a client that followed them would bypass the proxy."""
    if (result := answers.result(exchange.call, reply)) is None:
        return
    try:
        card = cards.tidied(result)
    except ValueError as error:
        raise answers.invalid(f"its extended card cannot be read: {error}") from None
    answers.with_result(exchange.call, reply, await rewrite(card))
