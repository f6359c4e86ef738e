"""What the test agent does, by the text of a task's first message.

direct    replies with a message, and starts no task
ask       needs input, turn after turn, until a message says `done`
stream    sends the artifact chunks `one`, `two` and `three`, and completes
hold      works until it is cancelled or released
(other)   completes with the artifact `echo: TEXT`
"""

import asyncio

from a2a.helpers import new_task, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from a2a.types import Part, TaskState

CHUNKS = ("one", "two", "three")


class Behaviour(AgentExecutor):
    def __init__(self):
        self.held = {}  # task id: the event that releases it

    async def execute(self, context, event_queue):
        text, resumed = context.get_user_input(), context.current_task is not None
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if not resumed:
            if text == "direct":
                await event_queue.enqueue_event(new_text_message("echo: direct", context_id=task.context_id))
                return
            state = TaskState.TASK_STATE_SUBMITTED
            await event_queue.enqueue_event(
                new_task(task.task_id, task.context_id, state, history=[context.message])
            )
        await task.start_work()
        if text == "ask" or (resumed and text != "done"):
            await task.requires_input(task.new_agent_message([Part(text="What else?")]))
            return
        if text == "hold":
            await self._hold(task.task_id)
        if text == "stream":
            for n, chunk in enumerate(CHUNKS):
                await task.add_artifact(
                    [Part(text=chunk)], "a1", append=n > 0, last_chunk=chunk == CHUNKS[-1]
                )
        else:
            await task.add_artifact([Part(text=f"echo: {text}")])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _hold(self, task_id):
        self.held[task_id] = asyncio.Event()
        try:
            await self.held[task_id].wait()
        finally:
            del self.held[task_id]
