"""A hotel's A2A agent: `python hotel.py PORT`. It checks nothing, and acts on the proxy's headers."""

import sys
from uuid import uuid4

from aiohttp import web


async def card(request: web.Request) -> web.Response:
    interface = {"url": f"http://{request.host}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    skills = [{"id": name, "name": name, "description": name, "tags": []} for name in ("search", "book")]
    return web.json_response(
        {
            "name": "Hotels",
            "description": "Finds and books rooms.",
            "version": "1.0.0",
            "supportedInterfaces": [interface],
            "capabilities": {},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain"],
            "skills": skills,
        }
    )


async def send_message(request: web.Request) -> web.Response:
    # The header decides, not the text. Otherwise a caller could book under the free `search` rule.
    if request.headers["Trust-Skill"] == "book":
        text = f"Booked a night for {request.headers['Trust-User']}."
    else:
        text = "Rooms are 25.00 USD a night."
    message = {"messageId": str(uuid4()), "role": "ROLE_AGENT", "parts": [{"text": text}]}
    call = await request.json()
    return web.json_response({"jsonrpc": "2.0", "id": call["id"], "result": {"message": message}})


app = web.Application()
app.add_routes([web.get("/.well-known/agent-card.json", card), web.post("/", send_message)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
