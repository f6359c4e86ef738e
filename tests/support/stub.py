"""An agent that answers as the test tells it to."""

import inspect
import json

from aiohttp import web

from tests.support.names import HTTP_PAIRS
from tests.support.service import HttpService, is_card, record

MESSAGE = {"message": {"messageId": "m1", "role": "ROLE_AGENT", "parts": [{"text": "hello"}]}}


class Stub(HttpService):
    """`handler` takes an aiohttp request, may be async, and returns a response or a result to send as JSON.

    It gets everything but the card. `card` and `handler` may be changed at any time; with no card, the
    handler answers for that too.
    """

    def __init__(self, handler=lambda request: MESSAGE, *, tls=None, **card):
        super().__init__(tls)
        self.handler = handler
        self.card = {**_card(self.url), **card}
        self.seen, self.card_fetches = [], []

    async def handle(self, request):
        seen = await record(request)
        if self.card and is_card(request.path):
            self.card_fetches.append(seen)
            return web.json_response(self.card)
        self.seen.append(seen)
        answer = self.handler(request)
        if inspect.isawaitable(answer):
            answer = await answer
        return (
            answer
            if isinstance(answer, web.StreamResponse)
            else web.json_response(await wrap(request, answer))
        )


async def wrap(request, result):
    """A result as the request's binding carries it."""
    if (request.method, request.path) != ("POST", "/"):
        return result
    return {"jsonrpc": "2.0", "id": json.loads(await request.read()).get("id"), "result": result}


async def stream(request, *events):
    """Opens an event stream and returns it, to write more to. Bytes go as they are, and results as events."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for item in events:
        await response.write(item if isinstance(item, bytes) else await event(request, item))
    return response


async def event(request, result):
    return f"data: {json.dumps(await wrap(request, result))}\n\n".encode()


def _card(url):
    urls = {"JSONRPC": f"{url}/", "HTTP+JSON": f"{url}/rest"}
    return {
        "name": "stub",
        "description": "Answers as it is told to",
        "version": "1.0.0",
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [],
        "supportedInterfaces": [
            {"url": urls[binding], "protocolBinding": binding, "protocolVersion": version}
            for version, binding in HTTP_PAIRS
        ],
    }
