"""A small A2A 1.0 agent that knows nothing of keys: `python -m a2a_proxy.demo.agent HOST:PORT`.

It answers each message with what the proxy's headers told it.
"""

import json
import sys
from typing import Any
from uuid import uuid4

from aiohttp import web
from cachetools import FIFOCache

from a2a_proxy.config import parse

_tasks: FIFOCache[str, dict[str, Any]] = FIFOCache(10_000)


async def card(request: web.Request) -> web.Response:
    interface = {"url": f"http://{request.host}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    skills = [{"id": name, "name": name, "description": name, "tags": [name]} for name in ("search", "book")]
    return web.json_response(
        {
            "name": "Demo agent",
            "description": "Says who called it.",
            "version": "1.0.0",
            "supportedInterfaces": [interface],
            "capabilities": {"streaming": True},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain"],
            "skills": skills,
        }
    )


async def call(request: web.Request) -> web.Response:
    body = await request.json()
    method, params = body["method"], body.get("params") or {}
    answer: dict[str, Any]
    is_message = method in ("SendMessage", "SendStreamingMessage")
    if is_message and not (params["message"].get("taskId") or params["message"].get("task_id")):
        answer = {"result": {"task": _work(request, params["message"])}}
    elif method != "GetTask":  # its tasks end at once, so no message can continue one
        answer = {"error": {"code": -32004, "message": "This operation is not supported"}}
    elif params.get("id") in _tasks:
        answer = {"result": _tasks[params["id"]]}
    else:
        answer = {"error": {"code": -32001, "message": "Task not found"}}
    text = json.dumps({"jsonrpc": "2.0", "id": body.get("id"), **answer})
    if method == "SendStreamingMessage":
        return web.Response(text=f"data: {text}\n\n", content_type="text/event-stream")
    return web.json_response(text=text)


def _work(request: web.Request, message: dict[str, Any]) -> dict[str, Any]:
    told = request.headers
    text = f"Hello, {told.get('Trust-Caller', 'stranger')}"
    text += f" (trust {told['Trust-Score']})." if "Trust-Score" in told else "."
    text += f" Booked for {told['Trust-User']}." if "Trust-User" in told else ""
    task_id = str(uuid4())
    _tasks[task_id] = task = {
        "id": task_id,
        "contextId": message.get("contextId") or str(uuid4()),
        "status": {"state": "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "answer", "parts": [{"text": text}]}],
    }
    return task


if __name__ == "__main__":
    address = parse.address(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9000")
    app = web.Application(client_max_size=16 << 20)
    app.add_routes([web.get("/.well-known/agent-card.json", card), web.post("/", call)])
    web.run_app(app, host=address.host, port=address.port, shutdown_timeout=1)
