"""The official a2a-sdk client, held to one version and binding."""

import ssl
from functools import cache
from uuid import uuid4

import grpc
import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientCallContext, ClientConfig, ClientFactory
from a2a.compat.v0_3.grpc_transport import CompatGrpcTransport

from tests.support.service import Service

_default_ssl = cache(ssl.create_default_context)  # loading the system's roots is slow


class Client(Service):
    """Reads the card at `url` and calls what it names. Results are the SDK's types; `sdk` is its client.

    `headers` may be changed between calls. A message's `fields` are those of `a2a.types.Message`.
    """

    def __init__(self, url, version="1.0", binding="JSONRPC", *, headers=None, tls=None):
        self.url, self.version, self.binding = url, version, binding
        self.headers = dict(headers or {})
        self._ssl = tls.client_context() if tls else _default_ssl()
        self.sdk = None

    async def start(self):
        self._http = httpx.AsyncClient(
            headers={"A2A-Version": self.version}, timeout=60, verify=self._ssl, trust_env=False
        )
        self.card = await A2ACardResolver(self._http, self.url).get_agent_card(
            http_kwargs={"headers": self.headers}
        )
        narrowed = types.AgentCard()  # the SDK picks 1.0 wherever a card offers it
        narrowed.CopyFrom(self.card)
        narrowed.ClearField("supported_interfaces")
        narrowed.supported_interfaces.extend(
            each for each in self.card.supported_interfaces if each.protocol_version.startswith(self.version)
        )
        self._config = ClientConfig(
            httpx_client=self._http,
            supported_protocol_bindings=[self.binding],
            grpc_channel_factory=grpc.aio.insecure_channel,
        )
        factory = ClientFactory(self._config)
        if self.version == "0.3":  # with its server imported first, the SDK loses this and speaks 1.0
            factory.register("GRPC", CompatGrpcTransport.create)
        self.sdk = factory.create(narrowed)

    async def stop(self):
        sdk, self.sdk = self.sdk, None
        if sdk:
            await sdk.close()
            await self._http.aclose()

    @property
    def context(self):
        """Carries `headers`, for a call on `sdk`."""
        return ClientCallContext(service_parameters=dict(self.headers))

    async def send(self, text, *, wait=True, **fields):
        """Returns a Task or a Message."""
        [reply] = [each async for each in self._message(text, fields, streaming=False, wait=wait)]
        return reply.task if reply.HasField("task") else reply.message

    def stream(self, text, **fields):
        """Yields each StreamResponse."""
        return self._message(text, fields, streaming=True)

    def subscribe(self, task_id):
        self._config.streaming = True
        return self.sdk.subscribe(types.SubscribeToTaskRequest(id=task_id), context=self.context)

    async def get(self, task_id):
        return await self.sdk.get_task(types.GetTaskRequest(id=task_id), context=self.context)

    async def cancel(self, task_id):
        return await self.sdk.cancel_task(types.CancelTaskRequest(id=task_id), context=self.context)

    async def list(self, **fields):
        return await self.sdk.list_tasks(types.ListTasksRequest(**fields), context=self.context)

    async def extended_card(self):
        return await self.sdk.get_extended_agent_card(
            types.GetExtendedAgentCardRequest(), context=self.context
        )

    async def _message(self, text, fields, *, streaming, wait=True):
        message = {"message_id": uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}], **fields}
        request = types.SendMessageRequest(message=message, configuration={"return_immediately": not wait})
        self._config.streaming = streaming
        async for event in self.sdk.send_message(request, context=self.context):
            yield event


def state(task):
    """A task's or status update's state as A2A 0.3 spells it, such as `input-required`."""
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")
