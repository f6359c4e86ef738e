"""Lets a call outlive its caller's wait, so that the task that it started still gets an owner and a receipt.

The answer is fetched in an asyncio task of its own. If the caller leaves or times out while the agent has
its message, that task goes on for `limits.linger`.
"""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.wire.refusal import Reason, Refusal

_lingering: set["asyncio.Task[None]"] = set()  # The event loop keeps only weak references to its tasks.


class Fetch:
    """Gets the answer to one call. `ctx` is the context in which to respond to the caller."""

    __slots__ = ("_given", "_task", "ctx")

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    async def answer(self, handle: Callable[[Context], Awaitable[Answer]]) -> Answer:
        """Returns or raises what `handle` does, or raises AGENT_TIMEOUT while that goes on."""
        loop, flight = self.ctx.runtime.loop, self.ctx.flight
        self._given: asyncio.Future[Answer] = loop.create_future()
        self._task = loop.create_task(self._fetch(self.ctx, handle))
        flight.on_overdue = self._time_out
        try:
            return await self._given
        except asyncio.CancelledError:
            await self._caller_left()
            raise
        finally:
            del self._task  # A cancelled task keeps its frames, which refer to this object.
            if not flight.is_abandoned:
                flight.on_overdue = None

    async def _fetch(self, ctx: Context, handle: Callable[[Context], Awaitable[Answer]]) -> None:
        try:
            answer = await handle(ctx)
        except Exception as error:
            if not self._given.done():
                self._given.set_exception(error)
                return
            if ctx.record.late:
                audit.report_late(ctx, error)
            cleanup.forget_frames(error)
            if ctx.handle:
                await ctx.handle.close()
        else:
            if not self._given.done():
                self._given.set_result(answer)
                return
            if ctx.record.late:
                audit.report_late(ctx)
            _close(answer)

    def _time_out(self, timeout: Refusal) -> None:
        if not self._given.done():
            self._given.set_exception(timeout)
            self._linger()

    async def _caller_left(self) -> None:
        flight, task, given = self.ctx.flight, self._task, self._given
        if not given.cancelled():  # The outcome came just as the caller left.
            if error := given.exception():
                cleanup.forget_frames(error)
            else:
                _close(given.result())
        elif flight.linger and flight.is_sent and self.ctx.record.awaits_answer and not task.done():
            self._linger()
        elif task.cancel():
            await asyncio.wait([task])  # It may have a charge to refund, which the receipt must show.

    def _linger(self) -> None:
        """The task keeps the call's record and its permit, and the caller's side goes on with a copy."""
        ctx, task = self.ctx, self._task
        self.ctx = replace(ctx, record=replace(ctx.record))
        ctx.flight.is_abandoned = ctx.record.late = True
        ctx.record.charged = ""  # The first receipt states the charge, so that sums count it once.
        ctx.permit.retain()
        timer = asyncio.get_running_loop().call_later(ctx.flight.linger, task.cancel)

        def ended(_: object) -> None:
            timer.cancel()
            _lingering.discard(task)
            if task.cancelled() and ctx.record.awaits_answer:
                advice = f"the agent gave no answer in limits.linger, {ctx.flight.linger:g} s"
                audit.report_late(ctx, Refusal(Reason.AGENT_TIMEOUT, advice))
            ctx.flight.on_overdue = None
            ctx.drop_request()
            ctx.permit.release()

        _lingering.add(task)
        task.add_done_callback(ended)


def _close(answer: Answer) -> None:
    if answer.reply.source:
        answer.reply.source.close()
