"""Runs a call. Whatever its path and however it ends, it is answered, counted and logged here."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from a2a_proxy.pipeline import audit
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.handler import INBOUND
from a2a_proxy.pipeline.outbound.handler import OUTBOUND
from a2a_proxy.pipeline.respond import Responder
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Reply


async def run(ctx: Context, receive: Callable[[Context], Awaitable[None]]) -> Reply:
    """Returns the reply to write or, if a stream was opened, how it ended.

    `receive` is the listener's. It reads the request's body, and may raise Refusal as any phase may.
    """
    side, tracer = ctx.record.side, ctx.runtime.services.tracer
    direction = INBOUND if side == "inbound" else OUTBOUND
    span = tracer and tracer.start(side, ctx.call.request.headers)
    responder = Responder(ctx, direction)
    try:
        try:
            await receive(ctx)
            return await responder.send(await direction.handle(ctx))
        except Refusal as refusal:
            return await responder.refuse(refusal)
        except ConnectionError:
            raise
        except Exception as error:
            logs.log(logging.ERROR, "fault", request_id=ctx.record.request_id, error=logs.where(error))
            advice = "the proxy has a fault, and the agent may have acted; report this X-Request-Id"
            return await responder.refuse(Refusal(Reason.INTERNAL_ERROR, advice))
    except (asyncio.CancelledError, ConnectionError):
        responder.caller_left()
        raise
    finally:
        audit.report(ctx, span)
