"""Reads the pages of one agent's task list, and writes a page back in that agent's own style."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from a2a_proxy.pipeline.offload import offload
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
MayList = Callable[[Sequence[str]], Awaitable[list[bool]]]


class TaskPage(NamedTuple):
    tasks: list[Any]  # the caller's own
    places: list[int]  # of each, in the agent's page
    next: str


class TaskPages:
    """`may_list` says which tasks are the caller's. Without it all are."""

    reply: Reply  # `first` sets this.

    def __init__(self, call: Call, send: Send, may_list: MayList | None) -> None:
        self._call = call
        self._send = send
        self._may_list = may_list
        self._params = fields.known(call.params, "the parameters")
        self._snake_case = self._counts_its_page = False
        self.size = _whole(self._params.get("pageSize")) or DEFAULT_SIZE
        self.is_paged = True  # Some agents of A2A 0.3 answer with a bare list.
        self.stated_total = 0  # It stays 0 where the agent's total would count the tasks of others.

    @property
    def is_filtered(self) -> bool:
        return self._may_list is not None

    async def first(self, token: str) -> TaskPage | None:
        """Sends the call as it was made, so that the agent judges the parameters. None is for an error."""
        call, has_token = self._call, self._params.get("pageToken")
        request = edit.with_params(call, {"pageToken": token or None}) if has_token else call.request
        self.reply = reply = await self._send(request)
        if (result := await offload(len(reply.body), answers.result, call, reply)) is None:
            return None
        page = await self._own(result)
        if isinstance(result, list):
            self.is_paged = False
            return page
        self._snake_case = call.version == V03 and not result.keys().isdisjoint(_IN_SNAKE_CASE.values())
        # Some agents give the size that was asked for, and others the count of what they return.
        stated = result.get("pageSize", result.get("page_size"))
        self._counts_its_page = stated == len(result.get("tasks") or ()) != self.size
        if not self.is_filtered:
            self.stated_total = _whole(result.get("totalSize", result.get("total_size")))
        return page

    async def fetch(self, token: str, size: int) -> TaskPage:
        call, paging = self._call, {"pageToken": token or None, "pageSize": size}
        if self._snake_case:
            paging = dict.fromkeys(paging) | {"page_token": token or None, "page_size": size}
        reply = await self._send(edit.with_params(call, paging))
        if (result := await offload(len(reply.body), answers.result, call, reply)) is None:
            raise answers.invalid("it refused a page of its own task list")
        return await self._own(result)

    def written(self, tasks: list[Any], token: str, total: int) -> Reply:
        """Returns the first reply with this page in place of its own."""
        if not self.is_paged:
            return answers.with_result(self._call, self.reply, tasks)
        size = len(tasks) if self._counts_its_page else self.size
        paging = {"nextPageToken": token, "pageSize": size, "totalSize": total}
        if self._snake_case:
            paging = {_IN_SNAKE_CASE[name]: value for name, value in paging.items()}
        return answers.with_result(self._call, self.reply, {"tasks": tasks, **paging})

    async def _own(self, result: Any) -> TaskPage:
        listed = _tasks_in(result) if isinstance(result, dict) else result
        if not isinstance(listed, list) or not all(isinstance(task, dict) for task in listed):
            raise answers.invalid("its answer is not a list of tasks")
        ids = [answers.identifier(task.get("id")) for task in listed]
        allowed = await self._may_list(ids) if self._may_list else [True] * len(ids)
        places = [place for place, own in enumerate(allowed) if own]
        following = isinstance(result, dict) and (
            result.get("nextPageToken") or result.get("next_page_token")
        )
        if not is_unicode(token := str(following or "")):
            raise answers.invalid("its page token is not Unicode text")
        return TaskPage([listed[place] for place in places], places, token)


def _tasks_in(result: dict[str, Any]) -> Any:
    """Returns the tasks in a page.

    An empty list may be left out. A list under another name must not pass for an empty one.
    """
    others = (name for name, value in result.items() if value and isinstance(value, list))
    if "tasks" not in result and (name := next(others, None)):
        raise answers.invalid(
            f"its list is under {quoted(name)}, and callers.isolate_tasks filters only `tasks`"
        )
    return result.get("tasks") or []


def _whole(value: object) -> int:
    """Returns 0 for what is no small whole number."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0
