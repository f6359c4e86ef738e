"""LangGraph has no A2A client, so the node posts the call itself."""

from uuid import uuid4

import httpx
from harness import EDITED, PEER
from langgraph.graph import START, MessagesState, StateGraph

client = httpx.AsyncClient(headers={"A2A-Version": "1.0"}, timeout=300)


async def ask_hotels(state, config):
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": [{"text": state["messages"][-1].text}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    headers = {}
    if EDITED:
        handle = config["configurable"].get("trust-context")
        headers = {"Trust-Context": handle} if handle else {}
    reply = await client.post(PEER, json=call, headers=headers)
    return {"messages": [("assistant", reply.text)]}


graph = StateGraph(MessagesState).add_node(ask_hotels).add_edge(START, "ask_hotels").compile()
