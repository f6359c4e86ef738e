"""The base for JSON-RPC and HTTP+JSON, which share JSON bodies, HTTP errors and server-sent events."""

import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from a2a_proxy.wire import answers, exact_json, sse, status, strict_json
from a2a_proxy.wire.operations import V03
from a2a_proxy.wire.refusal import REFUSED, Refusal
from a2a_proxy.wire.traffic import Event, Reply
from a2a_proxy.wire.translation import failure
from a2a_proxy.wire.translation.bindings.base import PING, Party, Wrapping
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.model import Members

MAX_DEPTH = 400
MAX_VALUES = 1_000_000
MAX_PAGE = 1000  # An error's message has this many bytes of a body that is no error of A2A.

_PINGS = (b"ping", b"heartbeat", b"keepalive", b"keep-alive")
_NAME = re.compile(rb"^event:([^\r\n]*)", re.MULTILINE)
_KEPT_LINE = re.compile(rb"^(?:id|retry|):[^\r\n]*", re.MULTILINE)


class OverHttpWrapping(Wrapping):
    error_line = b""

    def read_event(self, party: Party, event: Event, crossing: Crossing) -> Any:
        if not event.data:
            return PING
        name = named[1].strip().lower() if (named := _NAME.search(_lines_beside(event))) else b""
        if name == b"error":
            with suppress(Refusal):
                if found := failure_in(parsed_answer(event.data), party, 200):
                    return found
            return Failure(REFUSED, status.of_http(500), _excerpt(event.data))
        if name in _PINGS or event.data == b"{}" or b"{" not in event.data:
            return PING
        return self.read_answer(party, event.data, crossing)

    def read_failure(self, party: Party, reply: Reply) -> Failure:
        with suppress(Refusal):
            if found := failure_in(parsed_answer(reply.body), party, reply.status):
                return found
        phrase = reply.phrase or next((each.phrase for each in HTTPStatus if each == reply.status), "")
        page = _excerpt(reply.body)
        message = f"HTTP {reply.status} {phrase}".strip() + (page and f": {page}")
        return Failure(REFUSED, status.of_http(reply.status), message, is_foreign=True)

    def event(self, data: bytes, source: Event | None = None, *, is_error: bool = False) -> Event:
        data = exact_json.for_event(data)
        lines = [line + b"\n" for line in _KEPT_LINE.findall(_lines_beside(source))] if source else []
        return Event(b"".join([*lines, self.error_line * is_error, b"data: ", data, b"\n\n"]), data)

    def pings(self, event: Event) -> list[Event]:
        """A comment passes. Data does not, since the SDKs' clients fail on any that is not A2A's."""
        if event.data:
            return []
        sse.make_plain(comment := Event(event.raw, event.data))
        return [comment] if comment.raw else []


def parsed_answer(data: bytes) -> Any:
    try:
        strict_json.check_size(data, MAX_DEPTH, MAX_VALUES)
        return exact_json.parse(data)
    except Refusal:
        limits = f"{MAX_VALUES} values or {MAX_DEPTH} levels"
        raise answers.invalid(f"its answer has more than {limits}, which cannot be translated") from None
    except (ValueError, RecursionError):
        raise answers.invalid(
            "its answer cannot be parsed as JSON" if data else "its answer is empty"
        ) from None


def failure_in(document: Any, party: Party, http: int) -> Failure | None:
    """Reads an error in any of the shapes that the SDKs give it on either binding."""
    if not isinstance(document, dict):
        return None
    error: Members = document["error"] if isinstance(document.get("error"), dict) else document
    code, message = error.get("code"), error.get("message")
    message = message if isinstance(message, str) else ""
    if error is not document and "jsonrpc" not in document and (named := _status_in(error, http)):
        details = error["details"] if isinstance(error.get("details"), list) else []
        return failure.of_status(named, message, [d for d in details if isinstance(d, dict)], party.operation)
    if type(code) is int and (code < 0 or error is not document):
        return failure.of_code(code, message, error.get("data"), http)
    if party.version == V03 and document.keys() == {"message"} and http >= 400:  # as a2a-sdk 0.3 has it
        by_http = {415: -32005, 422: -32602}
        code = by_http.get(http) or failure.likely_code(status.of_http(http).name, party.operation)
        return failure.of_code(code or REFUSED, message, None, http)
    return None


def _status_in(error: Members, http: int) -> status.Status | None:
    """An error in a stream has no HTTP status but the one that it states."""
    if http < 400:
        http = code if type(code := error.get("code")) is int and 400 <= code < 600 else 0
    if named := status.BY_GRPC_NAME.get(str(error.get("status"))):
        return named._replace(http=http or named.http)
    return status.of_http(http) if http and error.get("code") == http else None


def _lines_beside(event: Event) -> bytes:
    """Returns the block if it can have lines besides its data, which most have not."""
    return event.raw if len(event.raw) > len(event.data or b"") + len(b"data: \r\n\r\n") else b""


def _excerpt(body: bytes) -> str:
    return " ".join(body[:MAX_PAGE].decode(errors="replace").split())
