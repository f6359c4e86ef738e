"""A webhook that takes push notifications."""

import inspect

from aiohttp import web

from tests.support.service import HttpService, record
from tests.support.waiting import eventually


class Webhook(HttpService):
    """`seen` lists every post, and `taken` those that got 200.

    `answer` may be changed at any time. It takes a post, may be async, and returns a status or a response.
    """

    def __init__(self, answer=lambda seen: 200):
        super().__init__()
        self.answer, self.seen, self.taken = answer, [], []

    async def handle(self, request):
        self.seen.append(seen := await record(request))
        answer = self.answer(seen)
        answer = await answer if inspect.isawaitable(answer) else answer
        if answer == 200:
            self.taken.append(seen)
        return web.Response(status=answer) if isinstance(answer, int) else answer

    @property
    def states(self):
        """What each notification that was taken says: a state as A2A 0.3 spells it, or `artifact`."""
        return [state_in(seen.json) for seen in self.taken]

    async def until(self, state="completed", count=1):
        await eventually(lambda: self.states.count(state) >= count)


def state_in(notification):
    [said] = [notification] if "kind" in notification else notification.values()
    if "artifact" in said:
        return "artifact"
    return said["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")
