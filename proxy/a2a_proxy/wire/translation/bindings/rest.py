"""HTTP+JSON, which spreads a request over its path, its query and its body."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from a2a_proxy.wire import exact_json, fields, paths, query, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V03, Operation
from a2a_proxy.wire.refusal import REFUSED, Refusal, malformed, quoted
from a2a_proxy.wire.traffic import Reply, json_reply
from a2a_proxy.wire.translation.bindings import over_http
from a2a_proxy.wire.translation.bindings.base import Parcel, Party, Wrapped
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.dialects import reading
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.model import Members

_BLANK = re.compile(rb"(?:\xef\xbb\xbf)?\s*+")
_OF_AN_ERROR = frozenset({"error", "code", "message", "data", "type", "jsonrpc", "id"})
_IN_THE_PATH = ("id", "taskId", "name", "parent")


class RestWrapping(over_http.OverHttpWrapping):
    error_line = b"event: error\n"

    def read_request(self, call: Call, crossing: Crossing) -> Parcel:
        request = call.request
        params = {} if _BLANK.fullmatch(request.body) else exact_json.parse(request.body) or {}
        own: dict[str, None] = {}
        for name, value in parse_qsl(request.query, keep_blank_values=True) if request.query else ():
            if not _is_of_a2a(name):
                continue
            own[name] = None
            if value and name != "A2A-Version" and str(params.setdefault(name, value)) != value:
                raise malformed(f"duplicate parameter {quoted(name)} with another value; send it once")
        named = paths.match(request.method, request.path)[2] if call.operation.takes == "hook" else {}
        return Parcel(params, request.query and query.edited(request.query, own), named.get("hook", ""))

    def write_request(self, operation: Operation, parcel: Parcel, crossing: Crossing) -> Wrapped:
        for name, _ in parse_qsl(parcel.query, keep_blank_values=True) if parcel.query else ():
            if _is_of_a2a(name):
                raise crossing.refusal((None, name), "is in the query, where the agent would act on it")
        methods, route = operation.routes.split()
        is_03 = crossing.target.version == V03
        method = methods.split(",")[0 if is_03 else -1]  # Agents of 0.3 subscribe by GET, of 1.0 by POST.
        if is_03:
            route = "/v1" + route.replace("extendedAgentCard", "card")
        path = _path(operation, method, route, parcel.params, crossing) if "{" in route else route
        if method == "POST":
            return Wrapped(method, path, parcel.query, exact_json.write(parcel.params))
        values = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in parcel.params.items()
            if name not in _IN_THE_PATH and value not in ("", "TASK_STATE_UNSPECIFIED")
        }
        try:
            written = urlencode(values, quote_via=quote)
        except UnicodeEncodeError:
            raise malformed("a query cannot carry a lone surrogate; send Unicode text") from None
        return Wrapped(method, path, "&".join(filter(None, (written, parcel.query))), b"")

    def read_answer(self, party: Party, data: bytes, crossing: Crossing) -> Any:
        if party.operation.name == "DeleteTaskPushNotificationConfig":
            return None  # Its status says all, whatever the body is.
        document = over_http.parsed_answer(data)
        may_be_error = isinstance(document, dict) and document.keys() <= _OF_AN_ERROR
        if may_be_error and (document.get("error") or "code" in document):
            found = over_http.failure_in(document, party, 200)
            return found or Failure(REFUSED, status.of_http(500), "The agent failed", data=document)
        return document

    def write_answer(self, party: Party, result: Any, crossing: Crossing) -> bytes:
        return exact_json.write(result)

    def write_failure(self, party: Party, failure: Failure) -> Reply:
        http, _, name = failure.status
        error = {"code": http, "status": name, "message": failure.message, "details": failure.all_details()}
        body: Members = {"error": error}
        if (
            party.version == V03
        ):  # JavaScript's clients read the code and the data here, and Python's the type.
            body |= {"code": failure.code, "message": failure.message}
            if failure.data is not None:
                body["data"] = failure.data
            if known := status.A2A_ERRORS.get(failure.code):
                body["type"] = known.name
        return json_reply(exact_json.write(body), http)


def _is_of_a2a(name: str) -> bool:
    """Tells whether an agent could take a query parameter for a part of the call."""
    stem = re.split(r"[.\[]", name)[0]
    if name == "_method" or (stem and query.is_only_a2a(quote(stem, safe=""))):
        return True
    return bool(fields.known({stem: None}, "the query"))


def _path(operation: Operation, method: str, route: str, params: Members, crossing: Crossing) -> str:
    """Returns the path only if it is read back as the same operation on the same task and push config."""
    ids = {"task": crossing.task}
    if "{hook}" in route:
        ids["hook"] = named[1] if (named := reading.resource(params.get("name"))) else params.get("id", "")
        if not ids["hook"]:
            raise crossing.refusal((None, "id"), "of the push config is missing, and is needed for the path")
    path = route.format_map({name: quote(value, safe="") for name, value in ids.items()})
    with suppress(Refusal):
        if paths.match(method, path) == (operation, crossing.target.version, ids):
            return path
    shown = " or ".join(map(quoted, ids.values()))
    raise crossing.refusal((None, "id"), f"{shown} would be read as another in a path")
