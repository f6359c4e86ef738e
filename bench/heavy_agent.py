"""An agent with answers of any size, on JSON-RPC and gRPC: `python -m bench.heavy_agent PORT GRPC_PORT`.

The header `X-Size` gives the bytes of an answer, or of a stream's second event. `X-Wait` gives the seconds
before an answer, or before a stream ends. Each caller always gets the same task, unless it sends `X-New`.
With `X-Table` the answer is a table of short values with emoji, and not one long text.
Under `/JSONRPC` and `/GRPC`, its card lists that binding alone.
"""

import asyncio
import json
import re
import sys
from functools import lru_cache, partial
from uuid import uuid4

import grpc
import uvloop
from a2a.types import a2a_pb2
from aiohttp import web
from google.protobuf.json_format import ParseDict

from bench.agent import JSON, base, card
from bench.heavy_calls import task_of

CHUNK = 1 << 18
ROW = {"id": 1, "mood": "\N{GRINNING FACE}"}
PROTOS = {"SendMessage": a2a_pb2.SendMessageResponse, "GetTask": a2a_pb2.Task}


def results(method, task_id, size, is_table):
    parts = [{"data": {"rows": [ROW] * 1000}}] * (size // 30_000) if is_table else [{"text": "x" * size}]
    artifact = {"artifactId": "a", "parts": parts}
    task = {"id": task_id, "contextId": task_id, "status": {"state": "TASK_STATE_COMPLETED"}}
    if method == "SendStreamingMessage":
        working = task | {"status": {"state": "TASK_STATE_WORKING"}}
        update = {"taskId": task_id, "contextId": task_id, "artifact": artifact}
        return [{"task": working}, {"artifactUpdate": update}]
    task["artifacts"] = [artifact]
    return [task if method == "GetTask" else {"task": task}]


@lru_cache(16)
def encoded(method, task_id, size, is_table, as_proto):
    answers = results(method, task_id, size, is_table)
    if as_proto:
        kind = PROTOS.get(method, a2a_pb2.StreamResponse)
        return [ParseDict(each, kind()).SerializeToString() for each in answers]
    form = "data: %s\n\n" if method == "SendStreamingMessage" else "%s"
    replies = ({"jsonrpc": "2.0", "id": 1, "result": each} for each in answers)
    return [(form % json.dumps(reply)).encode() for reply in replies]


async def answer(method, headers, as_proto, write):
    task_id = uuid4().hex if "x-new" in headers else task_of(headers["trust-caller"])
    wait, streams = float(headers.get("x-wait", 0)), method == "SendStreamingMessage"
    await asyncio.sleep(0 if streams else wait)
    for message in encoded(method, task_id, int(headers.get("x-size", 100)), "x-table" in headers, as_proto):
        await write(message)
    await asyncio.sleep(wait if streams else 0)


async def over_http(grpc_port, request):
    if request.method == "GET":
        described = card(base(request))
        interface = {"url": f"127.0.0.1:{grpc_port}", "protocolBinding": "GRPC", "protocolVersion": "1.0"}
        both = [*described["supportedInterfaces"], interface]
        wanted = [each for each in both if request.path.startswith(f"/{each['protocolBinding']}/")]
        described["supportedInterfaces"] = wanted or both
        return web.json_response(described)
    method = re.search(rb'"method": ?"(\w+)"', await request.content.readexactly(70))[1].decode()
    while await request.content.readany():
        pass
    streams = method == "SendStreamingMessage"
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"} if streams else JSON)

    async def write(message):
        await response.prepare(request)
        for start in range(0, len(message), CHUNK):
            await response.write(message[start : start + CHUNK])

    await answer(method, request.headers, False, write)
    return response


class OverGrpc(grpc.GenericRpcHandler):
    def service(self, details):
        async def handle(_, context):
            method, headers = details.method.rpartition("/")[2], dict(context.invocation_metadata())
            await answer(method, headers, True, context.write)

        return grpc.unary_stream_rpc_method_handler(handle, request_deserializer=len)


async def main(port, grpc_port):
    options = {"max_receive_message_length": -1, "server.max_pending_requests": 10_000}
    options["server.max_pending_requests_hard_limit"] = 10_000
    rpc = grpc.aio.server(handlers=[OverGrpc()], options=[(f"grpc.{k}", v) for k, v in options.items()])
    rpc.add_insecure_port(f"127.0.0.1:{grpc_port}")
    await rpc.start()
    server = web.Server(partial(over_http, grpc_port), handler_cancellation=True, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), int(sys.argv[2])))
