"""An agent on a2a-sdk alone, which ADK's environment has."""

import httpx
import trust_context
from a2a.client import ClientConfig, ClientFactory
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, Role, SendMessageRequest
from harness import EDITED, PEER, URL, serve
from starlette.applications import Starlette

factory = ClientFactory(ClientConfig(httpx_client=httpx.AsyncClient(timeout=300)))
if EDITED:
    factory = ClientFactory(ClientConfig(httpx_client=trust_context.client))


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        hotels = await factory.create_from_url(PEER)
        question = new_text_message(context.get_user_input(), role=Role.ROLE_USER)
        async for _ in hotels.send_message(SendMessageRequest(message=question)):
            pass
        await event_queue.enqueue_event(new_text_message("Asked.", context_id=context.context_id))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


card = AgentCard(
    name="planner",
    description="Plans trips",
    version="1.0.0",
    capabilities={"streaming": True},
    supported_interfaces=[{"url": URL, "protocol_binding": "JSONRPC", "protocol_version": "1.0"}],
)
handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
if EDITED:
    app = trust_context.remember(app)
serve(app)
