"""What the Python servers and clients share. It runs in each framework's own environment."""

import asyncio
import json
import os
import sys
import traceback

PORT = int(os.environ["PORT"])
URL = f"http://127.0.0.1:{PORT}/"

# For a planner: the base URL of the peer that it calls, and whether it has the lines of docs/baggage.md.
PEER = os.environ.get("PEER", "")
PEER_CARD = f"{PEER}/.well-known/agent-card.json"
EDITED = "EDITED" in os.environ


def note_caller(caller):
    with open("callers", "a") as file:
        print(json.dumps(caller), file=file)


def serve(app):
    """Runs an ASGI app as it is, and notes the caller of each call."""
    import uvicorn

    async def noting(scope, receive, send):
        if scope.get("method") == "POST":
            note_caller(dict(scope["headers"]).get(b"trust-caller", b"").decode() or None)
        await app(scope, receive, send)

    uvicorn.run(noting, port=PORT)


def take_orders(converse):
    """Each line of the input holds the arguments of one `converse`, and gets one line of output."""
    output, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            result = {"answers": asyncio.run(converse(**json.loads(line)))}
        except Exception:
            result = {"error": traceback.format_exc()}
        print(json.dumps(result), file=output, flush=True)


def base_url(card_url):
    return card_url.removesuffix("/.well-known/agent-card.json")
