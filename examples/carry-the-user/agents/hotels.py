"""Books rooms, and leaves the bill to payments."""

import os

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from script import hands_over_to

payments = RemoteA2aAgent("payments", os.environ["PAYMENTS_CARD"], description="Pays bills")
hotels = LlmAgent(name="hotels", model=hands_over_to(payments), sub_agents=[payments])
app = to_a2a(hotels, host="127.0.0.1", port=int(os.environ["PORT"]))
