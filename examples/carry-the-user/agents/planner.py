"""Plans trips, and leaves the room to hotels."""

import os

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from script import hands_over_to

hotels = RemoteA2aAgent("hotels", os.environ["HOTELS_CARD"], description="Books rooms")
planner = LlmAgent(name="planner", model=hands_over_to(hotels), sub_agents=[hotels])
app = to_a2a(planner, host="127.0.0.1", port=int(os.environ["PORT"]))
