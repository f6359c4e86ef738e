"""Calls to `heavy_agent` through a proxy, on JSON-RPC or gRPC. Each gives ANSWERED or its refusal."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, aclosing
from functools import lru_cache

import aiohttp
import grpc
from a2a.types import a2a_pb2
from google.protobuf.json_format import ParseDict

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from bench.rig import CALLER, HOTELS

SERVICE = "/lf.a2a.v1.A2AService/"
METHODS = {"send": "SendMessage", "stream": "SendStreamingMessage", "get": "GetTask"}
OLD_METHODS = {"send": "message/send", "stream": "message/stream", "get": "tasks/get"}
ANSWERED = "ANSWERED"


def task_of(did):
    return did[-20:]


@lru_cache(32)
def _body(operation, size, as_proto, old):
    """Returns a request with a text of this size, and its hash."""
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x" * size}]}
    if old:
        message |= {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": "x" * size}]}
    params = {"id": task_of(CALLER.did)} if operation == "get" else {"message": message}
    if as_proto:
        kind = a2a_pb2.GetTaskRequest if operation == "get" else a2a_pb2.SendMessageRequest
        body = ParseDict(params, kind()).SerializeToString()
    else:
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": (OLD_METHODS if old else METHODS)[operation],
            "params": params,
        }
        body = json.dumps(call).encode()
    return body, digest(body)


class Client(AsyncExitStack):
    """Calls an inbound proxy, or with `outbound` an outbound one."""

    def __init__(self, proxy, grpc_port, outbound=False):
        super().__init__()
        self._base = f"/did/{HOTELS.did}" if outbound else ""
        self._url, self._grpc_address = f"{proxy.url}{self._base}/", f"127.0.0.1:{grpc_port}"

    async def __aenter__(self):
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self._session = await self.enter_async_context(session)
        # Without the probe, a channel takes no more of an answer than is asked of it.
        options = [("grpc.max_receive_message_length", -1), ("grpc.http2.bdp_probe", 0)]
        channel = grpc.aio.insecure_channel(self._grpc_address, [*options, ("grpc.enable_http_proxy", 0)])
        self._channel = await self.enter_async_context(channel)
        await channel.channel_ready()
        return self

    async def call(self, operation="send", *, sent=100, size=100, wait=0, unread=0, **options):
        """`sent` and `size` are the bytes of the request and of the answer.

        The agent takes `wait` seconds, and the answer is left `unread` for as many. The other options are
        `over_grpc`, `version`, `new` for a new task, `table` for many values, and `sender`, None for an
        unsigned call. Only JSON-RPC has 0.3.
        """
        over_grpc, sender = options.get("over_grpc", False), options.get("sender", CALLER)
        version = options.get("version", "1.0")
        body, body_hash = _body(operation, sent, over_grpc, version == "0.3")
        method = SERVICE + METHODS[operation] if over_grpc else ""
        headers = {"a2a-version": version, "x-size": str(size), "x-wait": str(wait)}
        headers |= {f"x-{flag}": "1" for flag in ("new", "table") if options.get(flag)}
        if sender and not self._base:
            covered = proof.Covered(target=method, ver=version, ext="", body=body_hash)
            headers["trust-proof"] = proof.sign_call(sender, HOTELS.did, covered, time.time())
        send = self._over_grpc if over_grpc else self._over_http
        try:
            received, refusal = await send(method, headers, body, unread)
        except aiohttp.ClientError as error:
            return type(error).__name__
        return refusal or (ANSWERED if received >= size else "cut short")

    async def _over_http(self, _, headers, body, unread):
        async def chunks():
            for start in range(0, len(body), 1 << 18):
                yield body[start : start + (1 << 18)]

        headers |= {"content-type": "application/json", "content-length": str(len(body))}
        async with (
            aclosing(chunks()) as data,
            self._session.post(
                self._url, data=data if len(body) > 1 << 18 else body, headers=headers
            ) as response,
        ):
            await asyncio.sleep(unread)
            received = sum([len(chunk) async for chunk in response.content.iter_any()])
            return received, response.headers.get("Trust-Refusal")

    async def _over_grpc(self, method, headers, body, unread):
        headers |= {"trust-target": self._base} if self._base else {}
        call = self._channel.unary_stream(method, response_deserializer=len)(
            body, metadata=tuple(headers.items())
        )
        try:
            await asyncio.sleep(unread)
            return sum([size async for size in call]), None
        except grpc.aio.AioRpcError as error:
            return 0, error.trailing_metadata().get("trust-refusal") or error.code().name
        finally:
            call.cancel()
