"""A real a2a-sdk agent acts on the operation and ids that the proxy decided on.

Requests are those of ordinary clients, respelled at random in the ways that parsers disagree about.
"""

import json
import random
import re
from collections import Counter
from urllib.parse import quote

import pytest
from a2a import types

from a2a_proxy.wire import decode
from tests.e2e.wire.rpc import UNKNOWN_FIELD, Channel, hello
from tests.support.names import HTTP_PAIRS
from tests.support.operations import OPERATIONS

ROUNDS = 400
IDS = (*("taskId", "contextId") * 4, "id", "messageId", "name", "parent", "tenant", "referenceTaskIds")
HOLDERS = ("message", "request", "params", "config", "configuration", "pushNotificationConfig")


class Members(list):
    """An object as a list of pairs, so that it can repeat a key."""


def written(value):
    if isinstance(value, Members):
        return "{" + ",".join(f'"{key}":{written(member)}' for key, member in value) + "}"
    return f"[{','.join(map(written, value))}]" if isinstance(value, list) else json.dumps(value)


def objects(value):
    if isinstance(value, Members):
        yield value
        for _, member in value:
            yield from objects(member)


class Respeller:
    def __init__(self, seed, ids):
        self.random, self.ids = random.Random(seed), ids
        self.pick = self.random.choice

    def key(self, name):
        snake = re.sub("([A-Z])", r"_\1", name).lower()
        return self.pick([name, name, snake, snake, name.title(), f"\\u{ord(name[0]):04x}{name[1:]}"])

    def value(self):
        other = self.pick(self.ids)
        return self.pick([other, other, other, f"tasks/{other}", [other], f" {other}", None, "", 7])

    def body(self, document):
        found = list(objects(document))
        members = self.pick(found + [each for each in found if "messageId" in dict(each)] * 4)
        at = self.random.randrange(len(members) + 1)
        match self.random.randrange(4):
            case 0 if at < len(members):
                members[at] = self.key(members[at][0]), members[at][1]
            case 1:
                inner = Members([(self.key(self.pick(IDS)), self.value())])
                members.insert(at, (self.key(self.pick(HOLDERS)), inner))
            case _:
                members.insert(at, (self.key(self.pick(IDS)), self.value()))

    def target(self, target):
        path, _, query = target.partition("?")
        at = self.random.randrange(len(path) + 1)
        parameter = f"{self.key(self.pick(IDS))}={self.value()}"
        if not path or self.random.random() < 0.4:
            return f"{path}?{query}{query and '&'}{quote(parameter, safe='=')}"
        path = self.pick(
            [
                path[:at] + "".join(f"%{ord(letter):02X}" for letter in path[at : at + 1]) + path[at + 1 :],
                self.pick(["/acme", "/v1", "/%761", "/tasks", "/%74asks", "/.", "/"]) + path,
                path + self.pick(["/", "%3Acancel", ":subscribe", "%3Fid=x", "%23", "%0A", "%20", ";x"]),
            ]
        )
        return path + (query and f"?{query}")

    def request(self, caller, usual):
        target = usual.url.removeprefix(caller.url).removeprefix(
            "/rest" if caller.binding != "JSONRPC" else "/"
        )
        document = json.loads(usual.body, object_pairs_hook=Members) if usual.body else Members()
        for _ in range(self.pick([0, 1, 1, 2, 3])):
            if self.random.random() < (0.7 if usual.body else 0.2):
                self.body(document)
            else:
                target = self.target(target)
        headers = self.pick([{}] * 12 + [{"A2A-Version": version} for version in ("1.0", "0.3", None)])
        body = self.pick(["", "", " ", "\ufeff"]) + written(document) if document else ""
        return caller.raw(body.encode(), usual.method, target, headers=headers)


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_the_agent_acts_on_what_the_proxy_decided(stage, monkeypatch, version, binding):
    rules = {"callers": {"isolate_tasks": False}, "webhooks": {"allow": ["*"]}}  # so that any id is admitted
    scene = await stage(hotels=rules, outbound=False)
    alice, decided, real = scene.caller("alice", version, binding), [], decode.decode
    monkeypatch.setattr(decode, "decode", lambda call, *limits: decided.append(call) or real(call, *limits))
    started = [await alice.send() for _ in range(2)]
    ids = [each for reply in started for each in (reply.task, reply.context)]
    respeller, acted = Respeller(f"{version} {binding}", ids), Counter()
    operations = [name for name, (_, old, _) in OPERATIONS.items() if old or version == "1.0"]

    for _ in range(ROUNDS):
        operation = respeller.pick(operations + ["send"] * 8)  # which has the most places for an id
        task = respeller.pick([*ids[::2], None] if operation in ("send", "stream") else ids[::2])
        request = respeller.request(
            alice, alice.request(operation, task, context=respeller.pick([None, ids[1]]))
        )
        scene.agent.seen.clear()
        async with request.open() as reply:
            assert reply.refusal != "INTERNAL_ERROR", request
            if reply.streams:
                await reply.next_event()
        for seen in filter(lambda seen: seen.operation, scene.agent.seen):
            call = decided[-1]
            acted[seen.operation] += 1
            assert OPERATIONS[seen.operation][0] == call.operation.name, request
            assert seen.task in (call.task, ""), request
            assert seen.context in (call.context, ""), request
            assert set(seen.references) <= {*call.tasks, ""}, request
            assert seen.task == call.task or call.message is None, request

    assert set(acted) == set(operations)
    assert ROUNDS / 4 < acted.total() < ROUNDS * 0.9


async def test_grpc_messages_that_repeat_their_fields_are_merged_as_the_agent_merges_them(stage, start):
    scene = await stage(hotels={"callers": {"isolate_tasks": False}}, outbound=False, grpc=True)
    channel, draw = await start(Channel(scene.inbound, audience="hotels")), random.Random("gRPC")
    messages = [{name: value} for name in ("task_id", "context_id", "message_id") for value in "ab"]
    pieces = [UNKNOWN_FIELD, *(types.SendMessageRequest(message=m).SerializeToString() for m in messages)]

    for n in range(40):
        body = b"".join([hello(), *draw.choices(pieces, k=4)])
        await channel.call(body=body, metadata={"x-request-id": f"request-{n}"})

        seen, decided = scene.agent.seen[n], await scene.inbound.logged(request_id=f"request-{n}")
        assert (seen.operation, seen.message) == ("send", decided["message"])
        assert seen.task in ("", decided.get("task")) and seen.context in ("", decided.get("context"))
