"""A small A2A 1.0 agent that knows nothing of keys: `python -m a2a_proxy.demo.agent HOST:PORT [NEXT_URL]`.

It answers each message with what the proxy's headers told it. A message for the skill `pay` it hands on to
the agent at NEXT_URL, if there is one.
"""

import json
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

import aiohttp
from aiohttp import web
from cachetools import FIFOCache

from a2a_proxy.config import parse

_tasks: FIFOCache[str, dict[str, Any]] = FIFOCache(10_000)
_NAME = web.AppKey("name", str)
_NEXT_URL = web.AppKey("next_url", str)


async def card(request: web.Request) -> web.Response:
    interface = {"url": f"http://{request.host}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    skills = [{"id": name, "name": name, "description": name, "tags": [name]} for name in ("search", "book")]
    return web.json_response(
        {
            "name": request.app[_NAME],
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
        answer = {"result": {"task": await _work(request, params["message"])}}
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


async def _work(request: web.Request, message: dict[str, Any]) -> dict[str, Any]:
    if (message.get("metadata") or {}).get("skillId") != "pay":
        text = _greeting(request.headers)
    elif request.app[_NEXT_URL]:
        text = await _hand_on(request, message)
    else:
        text = _payment(request.headers)
    task_id = str(uuid4())
    _tasks[task_id] = task = {
        "id": task_id,
        "contextId": message.get("contextId") or str(uuid4()),
        "status": {"state": "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "answer", "parts": [{"text": text}]}],
    }
    return task


def _greeting(told: Mapping[str, str]) -> str:
    text = f"Hello, {told.get('Trust-Caller', 'stranger')}"
    text += f" (trust {told['Trust-Score']})." if "Trust-Score" in told else "."
    return text + (f" Booked for {told['Trust-User']}." if "Trust-User" in told else "")


def _payment(told: Mapping[str, str]) -> str:
    via = f", via {told['Trust-Via']}" if "Trust-Via" in told else ""
    return f"Paid for {told.get('Trust-User', 'an unknown user')}{via}."


async def _hand_on(request: web.Request, message: dict[str, Any]) -> str:
    """It copies `baggage`, as OpenTelemetry would. That alone tells its proxy which call this one serves."""
    headers = {"A2A-Version": "1.0", "baggage": request.headers.get("baggage", "")}
    ours = {"messageId": str(uuid4()), "role": "ROLE_USER", "metadata": {"skillId": "pay"}}
    params = {"message": ours | {"parts": message["parts"]}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    async with aiohttp.request("POST", request.app[_NEXT_URL], json=body, headers=headers) as reply:
        answer = await reply.json()
    if "error" in answer:
        return str(answer["error"]["message"])
    result = answer["result"]  # A request for consent comes as a message, with no task.
    return str((result.get("message") or result["task"]["artifacts"][0])["parts"][0]["text"])


if __name__ == "__main__":
    parser = ArgumentParser(
        "python -m a2a_proxy.demo.agent", description="Run an agent that says who called."
    )
    parser.add_argument("address", nargs="?", type=parse.address, default="127.0.0.1:9000", help="HOST:PORT")
    parser.add_argument(
        "next_url", nargs="?", default="", help="where it hands on messages for the skill pay"
    )
    parser.add_argument("--name", default="Demo agent", help="the name in its card")
    given = parser.parse_intermixed_args()
    app = web.Application(client_max_size=16 << 20)
    app[_NAME], app[_NEXT_URL] = given.name, given.next_url
    app.add_routes([web.get("/.well-known/agent-card.json", card), web.post("/", call)])
    web.run_app(app, host=given.address.host, port=given.address.port, shutdown_timeout=1)
