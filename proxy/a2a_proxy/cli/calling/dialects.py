"""Builds the two requests that `send` makes, in either version of A2A, on JSON-RPC or HTTP+JSON."""

from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import uuid4

from a2a_proxy.wire import cards, interfaces, urls
from a2a_proxy.wire.operations import OPERATIONS, V03, V10, Operation
from a2a_proxy.wire.traffic import Binding

_BY_NAME = {operation.name: operation for operation in OPERATIONS}


class Prompt(NamedTuple):
    text: str
    skill: str | None
    context: str | None
    task: str | None


class Query(NamedTuple):
    operation: Operation
    method: str
    path: str
    body: dict[str, Any] | None


class Dialect(NamedTuple):
    """An interface under the outbound listener."""

    version: str
    binding: Binding
    path: str  # with its query, if the card's URL has one
    tenant: str = ""

    def send(self, message: Prompt, *, stream: bool, block: bool) -> Query:
        written: dict[str, Any] = {"messageId": str(uuid4())}
        if (self.version, self.binding) == (V03, Binding.JSONRPC):
            written |= {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": message.text}]}
        else:
            parts = "parts" if self.version == V10 else "content"
            written |= {"role": "ROLE_USER", parts: [{"text": message.text}]}
        optional = {
            "contextId": message.context,
            "taskId": message.task,
            "metadata": message.skill and {"skillId": message.skill},
        }
        params = {
            "message": written | {name: value for name, value in optional.items() if value},
            "configuration": {"returnImmediately": not block} if self.version == V10 else {"blocking": block},
        }
        return self._query(_BY_NAME["SendStreamingMessage" if stream else "SendMessage"], params)

    def get(self, task: str) -> Query:
        return self._query(_BY_NAME["GetTask"], {"id": task})

    def _query(self, operation: Operation, params: dict[str, Any]) -> Query:
        if self.binding is Binding.JSONRPC:
            name = operation.name if self.version == V10 else operation.jsonrpc_03
            params |= {"tenant": self.tenant} if self.tenant else {}
            return Query(
                operation, "POST", self.path, {"jsonrpc": "2.0", "id": 1, "method": name, "params": params}
            )
        method, route = operation.routes.split()
        start, mark, query = self.path.partition("?")
        prefix = "/v1" if self.version == V03 else self.tenant and f"/{quote(self.tenant, safe='')}"
        route = route.format(task=quote(params.get("id", ""), safe=""))
        path = start.rstrip("/") + prefix + route + mark + query
        return Query(operation, method, path, params if method == "POST" else None)


def of_card(card: cards.Card, origin: str) -> list[Dialect]:
    """1.0 before 0.3, and otherwise in the card's order, which `targets.prefer` sets."""
    found = [
        Dialect(each.version, each.binding, path, each.tenant if each.version == V10 else "")
        for each in cards.interfaces(card)
        if each.binding is not Binding.GRPC and (path := urls.below(each.url, origin))
    ]
    return sorted(found, key=lambda dialect: dialect.version != V10)


def of_capability(base: str) -> list[Dialect]:
    """Those that reach any agent of a capability, whichever one's card is served."""
    return [
        Dialect(version, each.binding, base + each.suffix)
        for version in (V10, V03)
        for each in interfaces.GENERIC
    ]
