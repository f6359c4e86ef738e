"""Filters an agent's task list down to the caller's own tasks.

The agent's page tokens hold task ids and its total counts everybody's, so neither is passed on. The caller
gets a token that only the proxy can read, and a total of its own tasks.
"""

from typing import Any, NamedTuple

from a2a_proxy.pipeline.inbound.page_tokens import PageTokens
from a2a_proxy.pipeline.inbound.task_pages import MAX_SCANS, SCAN_SIZE, TaskPages
from a2a_proxy.wire import fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import malformed
from a2a_proxy.wire.traffic import Reply


class _Cursor(NamedTuple):
    token: str = ""  # the agent's
    given: int = 0  # how many of the caller's tasks came before it
    total: int = 0


class TaskLister:
    def __init__(self, call: Call, tokens: PageTokens, pages: TaskPages) -> None:
        self._call = call
        self._tokens = tokens
        self._pages = pages

    async def reply(self) -> Reply:
        pages, given = self._pages, fields.known(self._call.params, "the parameters").get("pageToken")
        start = _Cursor(*await self._tokens.opened(given)) if given else _Cursor()
        if not isinstance(start.token, str):
            raise malformed("this pageToken is of a list over several replicas; list from the start")
        if not (page := await pages.first(start.token)):
            return pages.reply
        tasks, found, resume = (
            await self._scan(start, pages.size) if page.next else (page.tasks, len(page.tasks), "")
        )
        total = max(start.total, start.given + found) if resume else start.given + len(tasks)
        token = await self._tokens.sealed(_Cursor(resume, start.given + len(tasks), total)) if resume else ""
        return pages.written(tasks, token, total)

    async def _scan(self, start: _Cursor, size: int) -> tuple[list[Any], int, str]:
        """Returns a page of tasks, how many were seen from `start` on, and the agent's next token."""
        tasks: list[Any] = []
        token, found, last = start.token, 0, None
        for _ in range(MAX_SCANS):
            page = await self._pages.fetch(token, SCAN_SIZE)
            if last is None and len(tasks) + len(page.tasks) >= size:
                last = token, page, size - len(tasks)
            elif last is None:
                tasks += page.tasks
            token, found = page.next, found + len(page.tasks)
            if not token or (start.total and found > size):
                break
        if last is None:
            return tasks, found, token
        at, page, wanted = last
        if found == size and not token:
            return tasks + page.tasks, found, ""
        exact = await self._pages.fetch(at, page.places[wanted - 1] + 1)  # Its token follows the last task.
        return tasks + exact.tasks, found, exact.next
