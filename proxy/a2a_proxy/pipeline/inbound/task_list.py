"""A caller's own part of an agent's task list.

The agent's page tokens hold task ids and its total counts everybody's, so neither is passed on. The caller
gets a token that only the proxy can read, and a total of its own tasks.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.inbound.ownership import Owner
from a2a_proxy.pipeline.inbound.page_tokens import PageTokens
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire import answers, edit, fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V03
from a2a_proxy.wire.refusal import quoted
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Reply, Request

DEFAULT_SIZE = 50
SCAN_SIZE = 100  # the largest page that A2A allows
MAX_SCANS = 20

# A2A 0.3 does not define `tasks/list`, and the Go SDK reads and writes its fields only in snake_case.
_IN_SNAKE_CASE = {"nextPageToken": "next_page_token", "pageSize": "page_size", "totalSize": "total_size"}

Send = Callable[[Request], Awaitable[Reply]]


class _Cursor(NamedTuple):
    token: str = ""  # the agent's
    given: int = 0  # how many of the caller's tasks came before it
    total: int = 0


class _Page(NamedTuple):
    tasks: list[Any]  # the caller's own
    places: list[int]  # of each, in the agent's page
    next: str


class TaskLister:
    def __init__(self, runtime: Runtime, agent: Agent, call: Call, owner: Owner, send: Send) -> None:
        self._store = runtime.store
        self._call = call
        self._owner = owner
        self._send = send
        self._tokens = PageTokens(runtime, agent, owner)
        self._snake_case = False

    async def reply(self) -> Reply:
        call, params = self._call, fields.known(self._call.params, "the parameters")
        start = (
            _Cursor(*await self._tokens.opened(given)) if (given := params.get("pageToken")) else _Cursor()
        )
        # The call goes first as it was made, so that the agent judges the parameters.
        reply = await self._send(
            edit.with_params(call, {"pageToken": start.token}) if start.token else call.request
        )
        if (result := await offload(len(reply.body), answers.result, call, reply)) is None:
            return reply
        page, size = await self._own(result), _size(params.get("pageSize"))
        if isinstance(result, list):
            return answers.with_result(call, reply, page.tasks)
        self._snake_case = call.version == V03 and not result.keys().isdisjoint(_IN_SNAKE_CASE.values())
        tasks, found, resume = (
            await self._scan(start, size) if page.next else (page.tasks, len(page.tasks), "")
        )
        total = max(start.total, start.given + found) if resume else start.given + len(tasks)
        token = await self._tokens.sealed(_Cursor(resume, start.given + len(tasks), total)) if resume else ""
        # Some agents give the size that was asked for, and others the count of what they return.
        counted = result.get("pageSize", result.get("page_size")) == len(result.get("tasks") or ()) != size
        paging = {"nextPageToken": token, "pageSize": len(tasks) if counted else size, "totalSize": total}
        if self._snake_case:
            paging = {_IN_SNAKE_CASE[name]: value for name, value in paging.items()}
        return answers.with_result(call, reply, {"tasks": tasks, **paging})

    async def _scan(self, start: _Cursor, size: int) -> tuple[list[Any], int, str]:
        """Returns a page of tasks, how many were seen from `start` on, and the agent's next token."""
        tasks: list[Any] = []
        token, found, last = start.token, 0, None
        for _ in range(MAX_SCANS):
            page = await self._fetch(token, SCAN_SIZE)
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
        exact = await self._fetch(at, page.places[wanted - 1] + 1)  # whose token follows the last task given
        return tasks + exact.tasks, found, exact.next

    async def _fetch(self, token: str, size: int) -> _Page:
        call, paging = self._call, {"pageToken": token or None, "pageSize": size}
        if self._snake_case:
            paging = dict.fromkeys(paging) | {"page_token": token or None, "page_size": size}
        reply = await self._send(edit.with_params(call, paging))
        if (result := await offload(len(reply.body), answers.result, call, reply)) is None:
            raise answers.invalid("it refused a page of its own task list")
        return await self._own(result)

    async def _own(self, result: Any) -> _Page:
        listed = _tasks_in(result) if isinstance(result, dict) else result
        if not isinstance(listed, list) or not all(isinstance(task, dict) for task in listed):
            raise answers.invalid("its answer is not a list of tasks")
        ids = [answers.identifier(task.get("id")) for task in listed]
        places = [place for place, own in enumerate(await self._owner.may_list(self._store, ids)) if own]
        following = isinstance(result, dict) and (
            result.get("nextPageToken") or result.get("next_page_token")
        )
        if not is_unicode(token := str(following or "")):
            raise answers.invalid("its page token is not Unicode text")
        return _Page([listed[place] for place in places], places, token)


def _tasks_in(result: dict[str, Any]) -> Any:
    """An empty list may be left out. A list under another name must not pass for an empty one."""
    others = (name for name, value in result.items() if value and isinstance(value, list))
    if "tasks" not in result and (name := next(others, None)):
        raise answers.invalid(
            f"its list is under {quoted(name)}, and callers.isolate_tasks filters only `tasks`"
        )
    return result.get("tasks") or []


def _size(asked: object) -> int:
    text = str(asked).removesuffix(".0")
    return int(text) or DEFAULT_SIZE if text.isascii() and text.isdigit() and len(text) < 9 else DEFAULT_SIZE
