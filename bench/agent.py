"""An agent that does no work: `python -m bench.agent PORT`.

A message gets a new task of 1 KB. A stream gets an event, and then one more for each `POST /tick`
with its `X-Group` header. A stream whose text is `flood` gets events as fast as it will take them.
With `X-Hold`, the task stays open, and its metadata has the call's handle.
Under `/signing` it stands for a peer's proxy, as cheaply as can be: it signs its card and its answers,
and needs no envelope. Its card is of A2A 1.0, but of 0.3 under `/0.3` and `/signing/0.3`.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict
from uuid import uuid4

import uvloop
from aiohttp import web

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.cards import signed
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.wire.cards import EXTENSION, NEEDS_NO_ENVELOPE
from tests.support.names import identity

HOTELS = identity("hotels")
JSON = {"Content-Type": "application/json"}
TASK = (
    '{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"%s","contextId":"%s","status":{"state":'
    f'"TASK_STATE_COMPLETED"}},"artifacts":[{{"artifactId":"a","parts":[{{"text":"{"x" * 800}"}}]}}]}}}}}}'
)
OLD_TASK = (
    '{"jsonrpc":"2.0","id":1,"result":{"kind":"task","id":"%s","contextId":"%s","status":{"state":'
    f'"completed"}},"artifacts":[{{"artifactId":"a","parts":[{{"kind":"text","text":"{"x" * 800}"}}]}}]}}}}'
)
EVENT = (
    'data: {"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"%s","contextId":"%s",'
    '"artifact":{"artifactId":"a","parts":[{"text":"%s"}]},"append":true}}}\n\n'
)
groups = defaultdict(dict)


def card(host):
    url = f"http://{host}/"
    new = {"supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]}
    return {
        "name": "bench",
        "description": "Does no work.",
        "version": "1",
        **({"url": url, "protocolVersion": "0.3.0"} if "/0.3" in host else new),
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [],
    }


def base(request):
    return request.host + request.path.partition("/.well-known")[0]


def task(request):
    return ((OLD_TASK if "/0.3" in request.path else TASK) % (uuid4(), uuid4())).encode()


async def signing(request):
    if request.method == "GET":
        described = card(base(request))
        params = {"did": HOTELS.did, NEEDS_NO_ENVELOPE: True}
        described["capabilities"]["extensions"] = [{"uri": EXTENSION, "params": params}]
        return web.json_response(signed(described, HOTELS))
    await request.content.read()
    body = task(request)
    claims = proof.answer_claims(digest(request.headers["Trust-Proof"].encode()), 200, digest(body))
    token = proof.sign_reply(HOTELS, proof.ANSWER, claims, time.time())
    return web.Response(body=body, headers={**JSON, "Trust-Proof": token})


async def handle(request):
    if request.path.startswith("/signing"):
        return await signing(request)
    if request.method == "GET":
        return web.Response(body=json.dumps(card(base(request))).encode(), headers=JSON)
    if request.path == "/tick":
        for response, event in list(groups[request.headers["X-Group"]].items()):
            await response.write(event)
        return web.Response()
    body = await request.content.read()
    if "X-Hold" in request.headers:
        status = {"state": "TASK_STATE_WORKING"}
        held = {"id": uuid4().hex, "status": status, "metadata": {"handle": request.headers["Trust-Context"]}}
        return web.json_response({"jsonrpc": "2.0", "id": 1, "result": {"task": held}})
    if b"SendStreamingMessage" not in body[:100]:
        return web.Response(body=task(request), headers=JSON)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    flood = b'"flood"' in body
    event = (EVENT % (uuid4(), uuid4(), "x" * (16_000 if flood else 40))).encode()
    await response.write(event)
    while flood:
        await response.write(event)
    streams = groups[request.headers.get("X-Group")]
    streams[response] = event
    try:
        return await asyncio.Future()
    finally:
        del streams[response]


async def main(port):
    server = web.Server(handle, handler_cancellation=True, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
