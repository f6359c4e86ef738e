"""Makes requests ahead of time and sends them, at little cost, so that the load is not the bottleneck."""

import asyncio
import json
import re
import time
from uuid import uuid4

from a2a_proxy.crypto import envelope, proof
from a2a_proxy.crypto.encoding import digest

CONNECTIONS = 32
TEXT = "x" * 850  # which makes a request of 1 KB

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: (\d+)")


def request(
    path="/",
    sender=None,
    audience="",
    *,
    both=False,
    stream=False,
    parts=None,
    metadata=None,
    headers=None,
    claims=None,
    version="1.0",
    chain=None,
):
    """Signed with a proof if there is a `sender`, and with `both` also with an envelope.

    The proof holds `claims` beside the usual ones, and covers the user's `chain`. Only 1.0 has `stream`.
    """
    old, metadata, now = version == "0.3", dict(metadata or {}), time.time()
    parts = parts or [{"kind": "text", "text": TEXT} if old else {"text": TEXT}]
    role = {"kind": "message", "role": "user"} if old else {"role": "ROLE_USER"}
    message = {"messageId": uuid4().hex, **role, "parts": parts}
    if both:
        signed = envelope.sign(
            sender, message["messageId"], envelope.parts_digest(parts), int(now * 1000) + 0.5
        )
        metadata[envelope.KEY] = envelope.to_json(signed)
    params = {"message": message | ({"metadata": metadata} if metadata else {})}
    method = "message/send" if old else "SendStreamingMessage" if stream else "SendMessage"
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    fields = {
        "Host": "127.0.0.1",
        "Content-Type": "application/json",
        "A2A-Version": version,
        **(headers or {}),
    }
    if sender:
        covered = proof.Covered(target="", ver=version, ext="", body=digest(body))
        of_user = {"sub": chain.user, "txn": chain.txn, "chain": chain.hash} if chain else {}
        fields["Trust-Proof"] = proof.sign_call(sender, audience, covered | (claims or {}), now, **of_user)
        fields |= {"Trust-Chain": chain.text} if chain else {}
    lines = [
        f"POST {path} HTTP/1.1",
        *(f"{k}: {v}" for k, v in fields.items()),
        f"Content-Length: {len(body)}",
    ]
    return "\r\n".join([*lines, "", ""]).encode() + body


async def send(port, requests, connections=CONNECTIONS, expect=b"", pause=0):
    """Returns each call's seconds. Every reply must be a completed task, with `expect` in its headers.

    A connection waits for `pause` seconds before each call.
    """
    left, seconds = iter(requests), []

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for raw in left:
            if pause:
                await asyncio.sleep(pause)
            started = time.perf_counter()
            writer.write(raw)
            head, body = await reply(reader)
            seconds.append(time.perf_counter() - started)
            if expect not in head or b"completed" not in body.lower():
                raise RuntimeError(f"an unexpected reply: {head + body[:500]}")
        writer.close()

    await asyncio.gather(*(connection() for _ in range(connections)))
    return seconds


async def reply(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(_LENGTH.search(head)[1]))


async def open_stream(port, raw):
    """Returns the connection once its first event has come."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(raw)
    if not (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"an unexpected reply: {head}")
    await next_event(reader)
    return reader, writer


async def next_event(reader):
    await reader.readuntil(b"true}}}\n\n")
