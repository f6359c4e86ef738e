"""Runs a call. Whatever its path and however it ends, it is answered, counted and logged here."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.handler import INBOUND
from a2a_proxy.pipeline.linger import Fetch
from a2a_proxy.pipeline.observe import observe_answer
from a2a_proxy.pipeline.outbound.handler import OUTBOUND
from a2a_proxy.pipeline.respond import Direction, Responder
from a2a_proxy.wire.traffic import Reply


async def run(ctx: Context, receive: Callable[[Context], Awaitable[None]]) -> Reply:
    """Returns the reply to write or, if a stream was opened, how it ended.

    `receive` is the listener's. It reads the request's body, and may raise Refusal as any phase may.
    """
    span, fetch = audit.begin(ctx), Fetch(ctx)
    direction = INBOUND if ctx.record.side == "inbound" else OUTBOUND
    responder = Responder(direction)
    direction.begin(ctx)
    try:
        try:
            await receive(ctx)
            reply = await responder.send(ctx, await fetch.answer(partial(_handle, direction)))
            if ctx.handle:
                await ctx.handle.close()
            return reply
        except ConnectionError:
            raise
        except Exception as error:
            refusal = audit.as_refusal(ctx, error)
            cleanup.forget_frames(error)
        if ctx.handle and not ctx.flight.is_abandoned:
            await ctx.handle.close()
        return await responder.refuse(fetch.ctx, refusal)
    except (asyncio.CancelledError, ConnectionError) as error:
        responder.caller_left(fetch.ctx)
        if ctx.handle:
            ctx.handle.caller_left(ctx.flight.is_sent)
        cleanup.forget_frames(error)
        raise
    finally:
        audit.report_soon(fetch.ctx, span)
        if (ctx.call.request.body or ctx.translated or ctx.tape) and not ctx.flight.is_abandoned:
            ctx.drop_request()


async def _handle(direction: Direction, ctx: Context) -> Answer:
    """Takes a call through its direction's phases, and has a whole answer observed and recorded."""
    answer = await direction.handle(ctx)
    ctx.drop_request()
    return await observe_answer(ctx, answer)
