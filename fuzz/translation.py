"""Translation. An input is a request as `fuzz.requests` has it, a NUL byte, and the body of an answer.

Towards each form, a request is refused in well-formed words, or it is decoded there as the same call. An
answer, as a success, an error or an event, is refused or can be read in the caller's form.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from a2a_proxy.wire import decode, sse
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.codecs.grpc import STATUS_DETAILS
from a2a_proxy.wire.operations import BY_GRPC_METHOD, V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding, Event, Headers, Reply, Request
from a2a_proxy.wire.translation import Translation
from fuzz import requests

FORMS = [
    (binding, version) for binding in (Binding.JSONRPC, Binding.REST, Binding.GRPC) for version in (V10, V03)
]


def seeds() -> Iterator[bytes]:
    exchanges = json.loads(requests.RECORDED.read_text())["exchanges"]
    answers = [each["response"]["body"].removeprefix("data: ").split("\n")[0].encode() for each in exchanges]
    for index, request in enumerate(requests.seeds()):
        if index % 3 == 0:
            yield request + b"\0" + answers[index % len(answers)]


def check(data: bytes) -> None:
    request, _, answer = data.rpartition(b"\0")
    line, _, body = request.partition(b"\n")
    method, _, target = line.decode("ascii", "ignore").partition(" ")
    path, _, query = target.partition("?")
    binding = Binding.GRPC if path in BY_GRPC_METHOD else Binding.REST if path else Binding.JSONRPC
    for version in (V10, V03):
        headers = Headers({"Content-Type": "application/json", "A2A-Version": version})
        call = Call(Request(method, path, query, headers, {}, body), binding)
        with suppress(Refusal):
            decode.decode(call, requests.DEPTH, requests.VALUES)
            break
    else:
        return
    for form in FORMS:
        if form != (binding, call.version) and (sent := _check_request(call, form)):
            _check_answer(sent, (binding, call.version), answer)


def _check_request(call: Call, form: tuple[Binding, str]) -> Call | None:
    try:
        _, sent = Translation.of(call, *form)
    except Refusal as refusal:
        assert refusal.status < 500 and refusal.advice.isprintable() and len(refusal.advice) < 1500
        return None
    decode.decode(read := Call(sent.request, sent.binding), requests.DEPTH + 3, 5 * requests.VALUES)
    assert (read.operation, read.version, read.tenant) == (sent.operation, form[1], "")
    assert read.operation is call.operation or read.operation.takes == call.operation.takes == "hook"
    assert (read.task, read.context) == (call.task, call.context)
    assert (set(read.tasks), set(read.webhooks)) == (set(call.tasks), set(call.webhooks))
    if call.message:
        assert read.message and (read.message.id, read.message.skill) == (call.message.id, call.message.skill)
    return read


def _check_answer(call: Call, agent: tuple[Binding, str], answer: bytes) -> None:
    codec, is_grpc = CODECS[call.binding], agent[0] is Binding.GRPC
    try:
        translation, _ = Translation.of(call, *agent)
    except Refusal:
        return
    failed = (
        Reply(5, phrase="no", trailers=((STATUS_DETAILS, answer),)) if is_grpc else Reply(404, body=answer)
    )
    translation.reply(failed)
    try:
        if call.streams:
            events = translation.event(Event(answer, answer) if is_grpc else sse.event(answer))
            bodies = [event.data for event in events + translation.ending(Reply(0))[0]]
        else:
            reply = translation.reply(Reply(0 if is_grpc else 200, body=answer))
            bodies = [reply.body] if codec.succeeded(reply.status) else []
    except Refusal as refusal:
        assert refusal.reason is Reason.INVALID_AGENT_RESPONSE and refusal.advice.isprintable()
        return
    for body in filter(None, bodies):
        codec.read_answer(call, body, exact=True)
