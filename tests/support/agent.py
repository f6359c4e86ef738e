"""An unmodified a2a-sdk agent: JSON-RPC at /, HTTP+JSON at /rest, and gRPC, each in 1.0 and 0.3.

behaviour.py says how it answers. `python -m tests.support.agent [PORT [GRPC_PORT]]` runs it as a process,
which prints its URL once it listens.
"""

import asyncio
import ssl
import sys

import grpc
import httpx
import uvicorn
from a2a import types
from a2a.compat.v0_3 import a2a_v0_3_pb2_grpc
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.plugins import SequentialPluginManager
from a2a.server import routes, tasks
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import a2a_pb2_grpc
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from tests.support.behaviour import Behaviour
from tests.support.names import PAIRS
from tests.support.ports import free_port
from tests.support.recorder import Recorder
from tests.support.service import Service
from tests.support.waiting import eventually


class Agent(Service):
    """`seen` lists every request but those for the card. Tasks outlive a restart. `card` may change.

    The card lists `pairs`. With `strict` the agent also serves no others. With `pushes` it sends push
    notifications, through the SDK's own sender.
    """

    def __init__(self, name="hotels", *, pairs=PAIRS, strict=False, pushes=False, port=None, grpc_port=None):
        self._pushes = pushes
        self._served = pairs if strict else PAIRS
        self.port, self.grpc_address = port or free_port(), f"127.0.0.1:{grpc_port or free_port()}"
        self.url = f"http://127.0.0.1:{self.port}"
        self.card = self._card(name, pairs, "search", "book")
        self.extended_card = self._card(name, pairs, "search", "book", "refund")
        self._recorder, self._behaviour = Recorder(), Behaviour()
        self.seen, self.card_fetches = self._recorder.seen, self._recorder.card_fetches
        self._tasks, self._push_configs = (
            tasks.InMemoryTaskStore(),
            tasks.InMemoryPushNotificationConfigStore(),
        )
        self._handler = None

    async def release(self, count=1):
        """Waits until so many tasks are on hold, and lets all that are complete."""
        await eventually(lambda: len(self._behaviour.held) >= count)
        for release in self._behaviour.held.values():
            release.set()

    async def start(self):
        self._push_client = self._pushes and httpx.AsyncClient(
            trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), timeout=30
        )
        sender = self._pushes and tasks.BasePushNotificationSender(self._push_client, self._push_configs)
        self._handler = DefaultRequestHandler(
            self._behaviour,
            self._tasks,
            self.card,
            push_config_store=self._push_configs,
            push_sender=sender or None,
            extended_agent_card=self.extended_card,
            plugins=SequentialPluginManager(self._recorder),
        )
        self._http, self._grpc = await self._serve_http(), await self._serve_grpc()

    async def stop(self):
        """Drops open connections, as a crash would."""
        handler, self._handler = self._handler, None
        if not handler:
            return
        self._http.servers[0].close()
        for connection in list(self._http.server_state.connections):
            connection.transport.abort()
        await self._grpc.stop(None)
        await handler.aclose()
        if self._push_client:
            await self._push_client.aclose()
        if unfinished := self._http.server_state.tasks:
            await asyncio.wait(unfinished, timeout=5)

    async def _serve_http(self):
        app = Starlette(routes=[*routes.create_agent_card_routes(self.card), *self._routes()])
        config = uvicorn.Config(
            self._recorder.around(app), port=self.port, lifespan="off", log_config=None, ws="none"
        )
        config.load()
        server = uvicorn.Server(config)  # `serve` would take over the process's signals
        server.lifespan = config.lifespan_class(config)
        await server.startup()
        await server.on_tick(0)  # sets the Date and Server headers
        return server

    def _routes(self):
        rpc = JsonRpcDispatcher(self._handler, enable_v0_3_compat=("0.3", "JSONRPC") in self._served)
        if ("1.0", "JSONRPC") not in self._served:
            rpc.METHOD_TO_MODEL = {}  # The SDK has no setting that turns 1.0 off.
        rest = [
            route
            for route in routes.create_rest_routes(self._handler, enable_v0_3_compat=True)
            if ("0.3" if route.path.startswith("/v1/") else "1.0", "HTTP+JSON") in self._served
        ]
        return [Route("/", rpc.handle_requests, methods=["POST"]), Mount("/rest", routes=rest)]

    async def _serve_grpc(self):
        server = grpc.aio.server(interceptors=[self._recorder])
        if ("1.0", "GRPC") in self._served:
            a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(self._handler), server)
        if ("0.3", "GRPC") in self._served:
            a2a_v0_3_pb2_grpc.add_A2AServiceServicer_to_server(CompatGrpcHandler(self._handler), server)
        server.add_insecure_port(self.grpc_address)
        await server.start()
        return server

    def _card(self, name, pairs, *skills):
        urls = {"JSONRPC": f"{self.url}/", "HTTP+JSON": f"{self.url}/rest", "GRPC": self.grpc_address}
        return types.AgentCard(
            name=name,
            description="Echoes what it is told",
            version="1.0.0",
            supported_interfaces=[
                types.AgentInterface(url=urls[binding], protocol_binding=binding, protocol_version=version)
                for version, binding in pairs
            ],
            capabilities={"streaming": True, "push_notifications": True, "extended_agent_card": True},
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[
                types.AgentSkill(id=skill, name=skill, description=skill, tags=[skill]) for skill in skills
            ],
        )


async def main(port=None, grpc_port=None):
    async with Agent(port=port, grpc_port=grpc_port) as agent:
        print(agent.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
