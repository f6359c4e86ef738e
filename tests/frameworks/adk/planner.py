import trust_context
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.integrations.openai import OpenAILlm
from google.adk.tools.agent_tool import AgentTool
from harness import EDITED, PEER_CARD, PORT, serve

hotels = RemoteA2aAgent("hotels", PEER_CARD)
if EDITED:
    hotels = RemoteA2aAgent("hotels", PEER_CARD, httpx_client=trust_context.client)
agent = LlmAgent(name="planner", model=OpenAILlm(model="scripted"), tools=[AgentTool(hotels)])
app = to_a2a(agent, host="127.0.0.1", port=PORT)
if EDITED:
    app = trust_context.remember(app)
serve(app)
