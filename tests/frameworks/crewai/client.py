"""A crew whose model delegates each of the texts in turn, and then reports the answers."""

import asyncio
import json

from crewai import Agent, BaseLLM, Crew, Task
from crewai.a2a import A2AClientConfig
from crewai.a2a.updates import PollingConfig, StreamingConfig
from crewai.events import crewai_event_bus
from crewai.events.types.a2a_events import A2ADelegationCompletedEvent
from harness import take_orders


class Delegator(BaseLLM):
    peer: str
    texts: list[str]

    def call(self, *args, **kwargs):
        if not self.texts:
            return json.dumps({"a2a_ids": [], "message": "That is all.", "is_a2a": False})
        return json.dumps({"a2a_ids": [self.peer], "message": self.texts.pop(0), "is_a2a": True})


async def converse(card_url, texts, stream, metadata=None, context_id=None):
    agent = Agent(
        role="planner",
        goal="Plan trips",
        backstory="A planner",
        llm=Delegator(model="scripted", peer=card_url, texts=texts),
        a2a=A2AClientConfig(endpoint=card_url, updates=StreamingConfig() if stream else PollingConfig()),
    )
    task = Task(description="Plan a trip", expected_output="A plan", agent=agent)
    crew = Crew(agents=[agent], tasks=[task])
    # Validation would refuse these keys, though delegation reads them.
    task.config = {"metadata": metadata, "context_id": context_id}
    completed.clear()
    await asyncio.to_thread(crew.kickoff)
    crewai_event_bus.flush()
    if errors := [event.error for event in completed if event.status == "failed"]:
        raise RuntimeError(errors)
    return [event.result or event.error for event in completed]


completed = []
crewai_event_bus.on(A2ADelegationCompletedEvent)(lambda source, event: completed.append(event))
take_orders(converse)
