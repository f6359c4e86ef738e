"""The HTTP+JSON binding, in which the method and the path name the operation."""

import re
from collections.abc import Container, Iterable
from typing import Any
from urllib.parse import parse_qsl, quote

from msgspec.structs import replace

from a2a_proxy.wire import fields, legacy_card, paths, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.over_http import OverHttp, read_json
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import INVALID_REQUEST, Refusal, malformed, quoted
from a2a_proxy.wire.traffic import Request

# Such a body says nothing under any Content-Type. The Go SDK sends `null` where it has none.
_NO_BODY = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:null|\{\s*+\})?\s*+")


class RestCodec(OverHttp):
    def locate(self, listed: Iterable[Interface], call: Call, path: str) -> Interface | None:
        if path.endswith(legacy_card.PATH):
            folder = path.removesuffix(legacy_card.PATH)
            if found := next((each for each in legacy_card.places(listed) if each.suffix == folder), None):
                return found
        return super().locate(listed, call, path)

    def choices(self, listed: Iterable[Interface], call: Call) -> list[Interface]:
        if call.request.path == legacy_card.PATH:
            return [each for each in legacy_card.places(listed) if not each.tenant]
        return super().choices(listed, call)

    def read_request(self, call: Call, max_depth: int, max_values: int, extensions: Container[str]) -> None:
        request = call.request
        call.operation, call.version, named = paths.match(request.method, request.path)
        call.tenant = fields.identifier(named.get("tenant"), "the tenant")
        call.task = fields.identifier(named.get("task"), "the task's id")
        document = {} if _NO_BODY.fullmatch(request.body) else read_json(request, max_depth, max_values)
        call.params = _parameters(request, document)

    def with_tenant(self, call: Call, tenant: str) -> Request:
        """Adds the tenant to a request.

        The tenant goes in the path even if the body has it, since servers route by the path.
        """
        request = call.request
        if not tenant or call.version != V10 or "tenant" in paths.match(request.method, request.path)[2]:
            return request
        return replace(request, path=f"/{quote(tenant, safe='')}{request.path}")

    def error_body(self, call: Call, refusal: Refusal) -> tuple[int, Any]:
        mapped = status.in_a2a(refusal)
        body = status.as_json(refusal, mapped)
        if call.version != V10:  # Clients of 0.3 look for these at the top.
            body |= {"code": refusal.code, "message": str(refusal)}
            if known := status.A2A_ERRORS.get(refusal.code):
                body["type"] = known.name
        return mapped.http, body


def _parameters(request: Request, document: Any) -> dict[str, Any]:
    """Merges the body and the query into one set of parameters, as agents do."""
    if not isinstance(document, dict):
        raise malformed("the body must be one JSON object; A2A has no batches", INVALID_REQUEST)
    params = dict(document)
    for name, value in parse_qsl(request.query, keep_blank_values=True):
        stem = re.split(r"[.\[]", name)[0]
        if name == "_method" or (stem != name and fields.known({stem: value}, "the query")):
            raise malformed(f"the query parameter {quoted(name)} is not one of A2A's; leave it out")
        if fields.known({name: value}, "the query") and params.setdefault(name, value) != value:
            raise malformed(f"duplicate parameter {quoted(name)} with another value; send it once")
    return params
