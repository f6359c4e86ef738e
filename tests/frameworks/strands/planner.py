import trust_context
from a2a.client import ClientConfig
from harness import EDITED, PEER, PORT, serve
from strands import Agent, tool
from strands.agent.a2a_agent import A2AAgent
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer

hotels = A2AAgent(PEER)
if EDITED:
    hotels = A2AAgent(PEER, client_config=ClientConfig(httpx_client=trust_context.client))


@tool
async def ask_hotels(question: str) -> str:
    """Finds rooms."""
    return str(await hotels.invoke_async(question))


def planner(context_id):
    return Agent(OpenAIModel(model_id="scripted"), name="planner", description="Plans", tools=[ask_hotels])


app = A2AServer(agent_factory=planner, port=PORT).to_starlette_app()
if EDITED:
    app = trust_context.remember(app)
serve(app)
