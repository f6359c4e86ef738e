import trust_context
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard
from agent_framework.a2a import A2AAgent, A2AExecutor
from agent_framework.openai import OpenAIChatCompletionClient
from harness import EDITED, PEER, URL, serve
from starlette.applications import Starlette

hotels = A2AAgent(name="hotels", url=PEER)
if EDITED:
    hotels = A2AAgent(name="hotels", url=PEER, http_client=trust_context.client)
agent = OpenAIChatCompletionClient(model="scripted").as_agent(name="planner", tools=[hotels.as_tool()])
card = AgentCard(
    name="planner",
    description="Plans trips",
    version="1.0.0",
    capabilities={"streaming": True},
    supported_interfaces=[{"url": URL, "protocol_binding": "JSONRPC", "protocol_version": "1.0"}],
)
handler = DefaultRequestHandler(A2AExecutor(agent, stream=True), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
if EDITED:
    app = trust_context.remember(app)
serve(app)
