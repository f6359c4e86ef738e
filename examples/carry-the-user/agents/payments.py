"""Pays bills."""

import os

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from script import says

payments = LlmAgent(name="payments", model=says("The room is booked and paid."))
app = to_a2a(payments, host="127.0.0.1", port=int(os.environ["PORT"]))
