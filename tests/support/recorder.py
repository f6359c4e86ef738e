"""Watches the official server through its extension points: what arrived, and what it made of that."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import grpc
from a2a.plugins import ServerPlugin
from multidict import CIMultiDict

from tests.support.service import Seen, is_card

_OPERATIONS = {
    "send_message": "send",
    "send_message_streaming": "stream",
    "get_task": "get",
    "list_tasks": "list",
    "cancel_task": "cancel",
    "subscribe": "subscribe",
    "create_task_push_notification_config": "set_push",
    "get_task_push_notification_config": "get_push",
    "list_task_push_notification_configs": "list_push",
    "delete_task_push_notification_config": "delete_push",
    "get_extended_agent_card": "extended_card",
}

_current = ContextVar("current request")


@dataclass
class Handled(Seen):
    operation: str | None = None  # None if the SDK turned the request away
    params: Any = None  # the SDK's 1.0 request message, whatever the version
    task: str = ""
    context: str = ""
    message: str = ""
    references: tuple[str, ...] = ()


class Recorder(ServerPlugin, grpc.aio.ServerInterceptor):
    def __init__(self):
        self.seen, self.card_fetches = [], []

    def around(self, app):
        """ASGI middleware."""

        async def recording(scope, receive, send):
            path = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode()
            headers = [(name.decode(), value.decode("latin-1")) for name, value in scope["headers"]]
            seen = self._arrived(scope["method"], path, headers)

            async def receiving():
                message = await receive()
                seen.body += message.get("body", b"")
                return message

            await app(scope, receiving, send)

        return recording

    async def intercept_service(self, continuation, details):
        seen = self._arrived("GRPC", details.method, map(tuple, details.invocation_metadata))
        handler = await continuation(details)

        def deserialize(body):
            seen.body = body
            return handler.request_deserializer(body)

        return handler and handler._replace(request_deserializer=deserialize)

    async def before_handler_run(self, request):
        seen, params = _current.get(), request.payload
        seen.operation, seen.params = _OPERATIONS[request.method], params
        if message := getattr(params, "message", None):
            seen.task, seen.context, seen.message = message.task_id, message.context_id, message.message_id
            seen.references = tuple(message.reference_task_ids)
        else:
            seen.task = getattr(params, "task_id", getattr(params, "id", ""))
            seen.context = getattr(params, "context_id", "")

    def _arrived(self, method, path, headers):
        seen = Handled(method, path, CIMultiDict(list(headers)))
        (self.card_fetches if is_card(path) else self.seen).append(seen)
        _current.set(seen)
        return seen
