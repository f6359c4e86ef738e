"""The base of the codecs on HTTP, which share JSON bodies, HTTP statuses and server-sent events."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from a2a_proxy.wire import exact_json, interfaces, outline, splice, sse, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.base import VALUE_SIZE, Codec
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import Event, Headers, Replayed, Reply, Request, json_reply

_PARAMETER = r'charset=(?:utf-?8|"utf-?8")|(?![^;]*charset)[\w-]+=(?:[\w.+-]+|"[\w.+:/ -]*")'
_JSON = re.compile(rf"application/(?:a2a\+)?json\s*+(?:;\s*+(?:{_PARAMETER})?\s*+)*+", re.IGNORECASE)
_STARTS_NO_VALUE = bytes(set(range(256)) - set(b",[{"))


class OverHttp(Codec):
    unauthenticated = 401
    error_event_name = b"error"

    @abstractmethod
    def error_body(self, call: Call, refusal: Refusal) -> tuple[int, Any]:
        """Returns the HTTP status and the JSON value that stand for a refusal."""

    def locate(self, listed: Iterable[Interface], call: Call, path: str) -> Interface | None:
        return interfaces.locate(listed, call.request.method, path, call.version)

    def parsed_size(self, body: bytes, max_values: int) -> int:
        """Estimates the memory of a parsed body.

        The text is held twice for a moment, and one wide character makes all of a string wide.
        """
        width = 1 if body.isascii() and b"\\u" not in body else 4
        values = len(body.translate(None, _STARTS_NO_VALUE))
        return (width + 1) * len(body) + VALUE_SIZE * min(values, max_values)

    def proof_target(self, request: Request) -> str:
        return f"{request.method} {request.path or '/'}{request.query and '?'}{request.query}"

    def patched_body(self, request: Request, patch: Patch) -> bytes:
        return splice.apply(request.body, patch)

    def succeeded(self, status: int) -> bool:
        return 200 <= status < 300

    def failed(self, status: int) -> bool:
        return status >= 400

    def read_answer(self, call: Call, body: bytes, exact: bool) -> Any:
        try:
            return exact_json.parse(body) if exact else outline.parse(body)
        except UnicodeDecodeError:
            raise ValueError("its answer cannot be parsed, since it is not UTF-8") from None
        except (ValueError, RecursionError):
            raise ValueError(
                "its answer cannot be parsed as JSON" if body else "its answer is empty"
            ) from None

    def write_answer(self, call: Call, result: Any) -> bytes:
        return exact_json.write(result)

    def success(self, call: Call, result: Any) -> Reply:
        return ok(call, self.write_answer(call, result))

    def error(self, call: Call, refusal: Refusal) -> Reply:
        status, body = self.error_body(call, refusal)
        if status == 200:
            return ok(call, literal(body))
        reply = json_reply(literal(body), status)
        reply.phrase = refusal.reason.value
        return reply

    def error_events(self, call: Call, refusal: Refusal) -> list[Event]:
        return [sse.event(literal(self.error_body(call, refusal)[1]), self.error_event_name)]

    def strip_unsealed(self, event: Event) -> None:
        sse.make_plain(event)

    def must_carry_seal(self, event: Event, outcome: Outcome) -> bool:
        return bool(event.seal) or outcome.needs_seal or event.unterminated

    def awaits_last_seal(self, outcome: Outcome, count: int) -> bool:
        return False


def ok(call: Call, body: bytes) -> Reply:
    """Returns HTTP 200 with the body, which is the one event of a stream if the call asks for a stream."""
    if not call.streams:
        return json_reply(body)
    headers = Headers({"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    return Reply(200, headers, source=Replayed(sse.event(exact_json.for_event(body))))


def read_json(request: Request, max_depth: int, max_values: int) -> Any:
    """Parses a request's body. Raises Refusal unless it is uncompressed UTF-8 JSON with one reading."""
    kind = request.headers.get("Content-Type", "")
    if kind != "application/json" and not _JSON.fullmatch(kind):
        advice = "send application/json, with no charset or with UTF-8"
        raise Refusal(
            Reason.UNSUPPORTED_CONTENT, f"Content-Type is {quoted(kind) if kind else 'absent'}; {advice}"
        )
    for encoding in request.headers.getall("Content-Encoding", ()):
        if encoding.lower() not in ("identity", ""):
            raise Refusal(
                Reason.UNSUPPORTED_CONTENT,
                f"Content-Encoding is {quoted(encoding)}; send the body uncompressed, without that header",
            )
    return strict_json.parse(request.body, max_depth, max_values)
