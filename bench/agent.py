"""An A2A 1.0 agent that does no work: `python -m bench.agent PORT`.

A message gets a new task of 1 KB. A stream gets an event, and then one more for each `POST /tick`
with its `X-Group` header. A stream whose text is `flood` gets events as fast as it will take them.
Under `/signing` it stands for a peer's proxy, as cheaply as can be: it signs its card and its answers.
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
from a2a_proxy.wire.cards import EXTENSION
from tests.support.names import identity

HOTELS = identity("hotels")
JSON = {"Content-Type": "application/json"}
TASK = (
    '{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"%s","contextId":"%s","status":{"state":'
    f'"TASK_STATE_COMPLETED"}},"artifacts":[{{"artifactId":"a","parts":[{{"text":"{"x" * 800}"}}]}}]}}}}}}'
)
EVENT = (
    'data: {"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"%s","contextId":"%s",'
    '"artifact":{"artifactId":"a","parts":[{"text":"%s"}]},"append":true}}}\n\n'
)
groups = defaultdict(dict)


def card(host):
    url = f"http://{host}/"
    return {
        "name": "bench",
        "description": "Does no work.",
        "version": "1",
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [],
    }


async def signing(request):
    if request.method == "GET":
        described = card(request.host + "/signing")
        described["capabilities"]["extensions"] = [{"uri": EXTENSION, "params": {"did": HOTELS.did}}]
        return web.json_response(signed(described, HOTELS))
    await request.content.read()
    body = (TASK % (uuid4(), uuid4())).encode()
    claims = proof.answer_claims(digest(request.headers["Trust-Proof"].encode()), 200, digest(body))
    token = proof.sign_reply(HOTELS, proof.ANSWER, claims, time.time())
    return web.Response(body=body, headers={**JSON, "Trust-Proof": token})


async def handle(request):
    if request.path.startswith("/signing"):
        return await signing(request)
    if request.method == "GET":
        return web.Response(body=json.dumps(card(request.host)).encode(), headers=JSON)
    if request.path == "/tick":
        for response, event in list(groups[request.headers["X-Group"]].items()):
            await response.write(event)
        return web.Response()
    body = await request.content.read()
    if b"SendStreamingMessage" not in body[:100]:
        return web.Response(body=(TASK % (uuid4(), uuid4())).encode(), headers=JSON)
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
