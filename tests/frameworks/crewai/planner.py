import json
import re

import trust_context
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AFastAPIApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from crewai import Agent, BaseLLM
from crewai.a2a import A2AClientConfig, A2AServerConfig
from crewai.a2a.auth import ClientAuthScheme
from crewai.a2a.utils import task
from harness import EDITED, PEER_CARD, URL, serve


class Delegator(BaseLLM):
    """A model that hands the question to the peer, and is then done."""

    has_asked: bool = False

    def call(self, messages, *args, **kwargs):
        if self.has_asked:
            return json.dumps({"a2a_ids": [], "message": "Asked.", "is_a2a": False})
        self.has_asked, question = True, re.search(r"Any rooms in \w+\?", json.dumps(messages))[0]
        return json.dumps({"a2a_ids": [PEER_CARD], "message": question, "is_a2a": True})

    async def acall(self, *args, **kwargs):
        return self.call(*args, **kwargs)


class TrustContext(ClientAuthScheme):
    async def apply_auth(self, client, headers):
        handle = trust_context.handle.get()
        return {**headers, "Trust-Context": handle} if handle else headers


hotels = A2AClientConfig(endpoint=PEER_CARD)
if EDITED:
    hotels = A2AClientConfig(endpoint=PEER_CARD, auth=TrustContext())


def planner():
    """Each task gets an agent of its own, since the model keeps count."""
    llm = Delegator(model="scripted")
    return Agent(role="planner", goal="Plan", backstory="A planner", llm=llm, a2a=[A2AServerConfig(), hotels])


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        await task.execute(planner(), context, event_queue)

    async def cancel(self, context, event_queue):
        await task.cancel(context, event_queue)


handler = DefaultRequestHandler(Executor(), InMemoryTaskStore())
app = A2AFastAPIApplication(planner().to_agent_card(URL), handler).build()
if EDITED:
    app = trust_context.remember(app)
serve(app)
