"""gRPC counterparts of `exchange.Request` and `Relay`, for tests that treat all bindings alike."""

import json
import time
from dataclasses import dataclass

import grpc
from a2a.types import a2a_pb2
from google.protobuf import json_format, message_factory
from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo
from multidict import CIMultiDict

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from tests.support.exchange import Reply
from tests.support.ports import free_port
from tests.support.service import Seen, Service

SERVICE = a2a_pb2.DESCRIPTOR.services_by_name["A2AService"]
DETAILS = "grpc-status-details-bin"


@dataclass
class GrpcRequest:
    """An A2A 1.0 call. It may be changed after it is signed, and sent any number of times."""

    address: str
    method: str
    headers: dict
    body: bytes

    @classmethod
    def like(cls, request, caller, address, headers):
        """The same call as a JSON-RPC `request`, with a proof if `caller` makes one."""
        document = json.loads(request.body)
        method = SERVICE.methods_by_name[document["method"]]
        message = message_factory.GetMessageClass(method.input_type)()
        body = json_format.ParseDict(document["params"], message).SerializeToString()
        headers = {"A2A-Version": "1.0", **headers}
        if "proof" in caller.sign:
            target = f"/{SERVICE.full_name}/{method.name}"
            covered = proof.Covered(target=target, ver=headers["A2A-Version"], ext="", body=digest(body))
            headers.setdefault(
                "Trust-Proof", proof.sign_call(caller.identity, caller.audience, covered, time.time())
            )
        return cls(address, method.name, headers, body)

    async def send(self):
        pairs = self.headers.items() if isinstance(self.headers, dict) else self.headers
        metadata = tuple((name.lower(), value) for name, value in pairs)
        answer = await _call(self.address, f"/{SERVICE.full_name}/{self.method}", self.body, metadata)
        return GrpcReply(SERVICE.methods_by_name[self.method], answer)


@dataclass
class GrpcAnswer:
    headers: CIMultiDict
    messages: list
    code: grpc.StatusCode
    details: str
    trailers: CIMultiDict


class GrpcReply(Reply):
    """Reads like a reply on HTTP+JSON. Its `status` is the name of the gRPC code."""

    def __init__(self, method, answer):
        kind = message_factory.GetMessageClass(method.output_type)
        self._answer = answer
        self.status, self.phrase, self.body = answer.code.name, answer.details, b"".join(answer.messages)
        self.headers = CIMultiDict([*answer.headers.items(), *answer.trailers.items()])
        self.refusal = self.headers.get("Trust-Refusal")
        self.frames = answer.messages
        self.events = [json_format.MessageToDict(kind.FromString(each)) for each in answer.messages]

    @property
    def json(self):
        if self.status == "OK":
            return self.events[-1]
        details = status_pb2.Status.FromString(self._answer.trailers.get(DETAILS, b"")).details
        reasons = [{"reason": ErrorInfo.FromString(each.value).reason} for each in details]
        return {"error": {"status": self.status, "message": self.phrase, "details": reasons}}

    @property
    def result(self):
        assert self.status == "OK", self
        wrappers = ("task", "message", "statusUpdate", "artifactUpdate")
        return next((self.json[name] for name in wrappers if name in self.json), self.json)


class GrpcRelay(Service, grpc.GenericRpcHandler):
    """Forwards to the address `to`. `on_request(Seen)` and `on_reply(GrpcAnswer)` change their argument."""

    def __init__(self):
        self.url, self.to = f"127.0.0.1:{free_port()}", None
        self.on_request = self.on_reply = lambda message: None

    async def start(self):
        self._server = grpc.aio.server(handlers=[self])
        self._server.add_insecure_port(self.url)
        await self._server.start()

    async def stop(self):
        await self._server.stop(None)

    def service(self, details):
        async def forward(body, context):
            call = Seen("GRPC", details.method, CIMultiDict(map(tuple, context.invocation_metadata())), body)
            self.on_request(call)
            answer = await _call(self.to, call.path, call.body, tuple(call.headers.items()))
            self.on_reply(answer)
            await context.send_initial_metadata(tuple(answer.headers.items()))
            for message in answer.messages:
                await context.write(message)
            context.set_trailing_metadata(tuple(answer.trailers.items()))
            context.set_code(answer.code)
            context.set_details(answer.details)

        return grpc.unary_stream_rpc_method_handler(forward)


async def _call(address, method, body, metadata):
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call, messages = channel.unary_stream(method)(body, metadata=metadata), []
        try:
            async for message in call:
                messages.append(message)
        except grpc.aio.AioRpcError:
            pass
        first, last = [
            CIMultiDict(tuple(await each())) for each in (call.initial_metadata, call.trailing_metadata)
        ]
        return GrpcAnswer(first, messages, await call.code(), await call.details(), last)
