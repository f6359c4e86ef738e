"""Describes a call for its approver. An approval covers that description and the parts that are hidden."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from a2a_proxy.policy.variables import SIGNATURES
from a2a_proxy.wire import content, relay_urls
from a2a_proxy.wire.call import Call, Message
from a2a_proxy.wire.cards import members
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.content import Unreadable
from a2a_proxy.wire.fields import HOOK_HOLDERS, folded
from a2a_proxy.wire.refusal import Reason, Refusal, malformed

MAX_SHOWN = 64 * 1024  # characters
MAX_EXCERPT = 120

_UNSHOWN = frozenset(map(folded, (*HOOK_HOLDERS, "acceptedOutputModes")))  # These are bound all the same.
# These are shown under a label of their own, or may differ in a retry and change nothing that is asked.
_OF_A_MESSAGE = frozenset({"messageid", "kind", "parts", "content", "metadata", "taskid", "contextid"})
_OF_DELIVERY = frozenset({"blocking", "returnimmediately", "historylength"})
_OF_A_BODY = ("Content-Type", "Content-Encoding")
_OF_ONE_TRY = ("progressToken", "traceparent", "tracestate")  # MCP has these in `params._meta`.


class Statement(NamedTuple):
    shown: list[tuple[str, str]]  # Each has a label and a text.
    digest: str

    @property
    def excerpt(self) -> str:
        """Returns its start on one line, which tells it from others in a list."""
        line = " ".join(" ".join(text[: 4 * MAX_EXCERPT] for _, text in self.shown[:8]).split())
        return line if len(line) <= MAX_EXCERPT else f"{line[:MAX_EXCERPT]}\u2026"


class _Entry(NamedTuple):
    label: str  # An entry without one is bound and not shown.
    value: Any


def of_call(call: Call) -> Statement:
    """Raises Refusal for a call that cannot be shown whole."""
    try:
        entries = [*_of_a2a(call)] if CODECS[call.binding].is_a2a else [*_of_http(call)]
    except Unreadable as cause:
        raise malformed(f"this call needs approval, and cannot be shown, since {cause}") from None
    shown = [(label, value) for label, value in entries if label]
    _check_size(len(json.dumps(shown, ensure_ascii=False)))  # Indenting is slow, so this comes first.
    shown = [(label, value if isinstance(value, str) else _indented(value)) for label, value in shown]
    _check_size(sum(len(text) for _, text in shown))
    bound = relay_urls.without_secrets(json.dumps(entries, sort_keys=True), call.webhooks)
    return Statement(shown, sha256(bound.encode()).hexdigest())


def _of_a2a(call: Call) -> Iterator[_Entry]:
    params = {key: value for key, value in call.params.items() if key != "tenant"}
    if message := call.message:
        yield from _of_message(call, message)
        configuration = _without(params.pop("configuration", None) or {}, _OF_DELIVERY)
        yield _Entry(
            "", {folded(key): value for key, value in configuration.items() if folded(key) in _UNSHOWN}
        )
        params |= {message.key: None, "configuration": _without(configuration, _UNSHOWN)}
    else:
        yield _Entry("Operation", call.name)
    if call.method:  # What is empty may mean something in an extension's method.
        yield _Entry("Parameters", params)
    elif call.operation.takes == "new hook":  # A push config holds the caller's token.
        yield _Entry("", params)
    elif params := _without(params):
        yield _Entry("Other parameters", params)
    yield _Entry("", call.request.query)  # It is no part of A2A, and may hold a credential.
    for url in call.webhooks:
        yield _Entry("Sends notifications to", relay_urls.without_secrets(url, [url]))
    named = {"Task": call.task, "Context": call.context, "Tenant": CODECS[call.binding].stated_tenant(call)}
    yield from (_Entry(label, text) for label, text in named.items() if text)
    if not call.message:
        yield _Entry("", call.request.path)


def _of_message(call: Call, message: Message) -> Iterator[_Entry]:
    for kind, value, others in content.parts(call):
        if kind == "file":
            yield _Entry(
                "File, whose content is not shown",
                {k: v for k, v in content.file_summary(value).items() if v},
            )
            yield _Entry("", value["bytes"])
        else:
            yield _Entry(
                kind.title(), json.dumps(value) if kind == "data" and isinstance(value, str) else value
            )
        if others := _without(others):
            yield _Entry("With that part", others)
    if metadata := {key: value for key, value in message.metadata.items() if key not in SIGNATURES}:
        yield _Entry("Metadata", metadata)
    others = _without(call.params[message.key], _OF_A_MESSAGE)
    if others.get("role") in ("user", "ROLE_USER"):
        del others["role"]
    if others:
        yield _Entry("With the message", others)


def _of_http(call: Call) -> Iterator[_Entry]:
    """Describes a request to a `protocol: http` service.

    A JSON-RPC request, such as one of MCP, gets a new `id` when it is retried.
    """
    request = call.request
    yield _Entry("Request", f"{request.method} {request.path or '/'}{request.query and '?'}{request.query}")
    yield _Entry("", [request.upgrade, *map(request.headers.get, _OF_A_BODY)])
    if not request.body:
        return
    _check_size(len(request.body) // 4)
    try:
        body = content.json_body(request)
    except Unreadable:
        yield from (_Entry(name, request.headers[name]) for name in _OF_A_BODY if name in request.headers)
        yield _Entry("Body", request.body.decode(errors="surrogateescape"))
        return
    if isinstance(body, dict) and body.get("jsonrpc") == "2.0" and "id" in body:
        body["id"] = "(any)"
        meta = members(members(body.get("params")).get("_meta"))
        meta.update(dict.fromkeys(meta.keys() & _OF_ONE_TRY, "(any)"))
    yield _Entry("JSON body", json.dumps(body) if isinstance(body, str) else body)


def _without(found: dict[str, Any], names: frozenset[str] = frozenset()) -> dict[str, Any]:
    """Returns a copy without these names, and without empty values, which only some bindings write."""
    return {k: v for k, v in found.items() if folded(k) not in names and v not in (None, "", [], {})}


def _indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _check_size(size: int) -> None:
    if size > MAX_SHOWN:
        advice = f"this call needs approval, and an approver is shown at most {MAX_SHOWN} characters"
        raise Refusal(Reason.TOO_LARGE, f"{advice}; send less, or send the bulk as a file")
