"""Where each framework serves an agent named `hotels`, and what it can do."""

import os
from dataclasses import dataclass

import pytest

from tests.support.names import did

WELL_KNOWN = "/.well-known/agent-card.json"
ASSISTANT = "5b62df4a-c524-5064-bb80-6ad5dc8f11ea"  # LangGraph derives it from the graph's name


@dataclass(frozen=True)
class Framework:
    name: str
    serves: tuple[str, ...]  # the A2A versions that its card offers
    speaks: tuple[str, ...] = ()  # those of its client, if it has one
    path: str = ""  # of the agent's `url` in the proxy's config
    card: str = ""  # the path of its card, unless that is the well-known one under `path`
    garbled_streams: tuple[str, ...] = ()  # the versions whose streams no client can read, even directly
    remembers: bool = True  # whether its agent's model sees a context's earlier turns
    always_streams: bool = False  # whether its client has no other way to send
    resumes: bool = True  # whether its client continues a task that needs input
    keeps_context: bool = True  # whether its client sends a conversation's turns in one context

    def __str__(self):
        return self.name

    @property
    def card_path(self):
        return self.card or self.path + WELL_KNOWN


_ALL = {
    framework.name: framework
    for framework in (
        Framework("adk", serves=("1.0",), speaks=("1.0", "0.3")),
        Framework(
            "strands",
            serves=("0.3",),
            speaks=("0.3",),
            resumes=False,
            always_streams=True,
            keeps_context=False,
        ),
        Framework("microsoft", serves=("1.0",), speaks=("1.0", "0.3"), remembers=False),
        Framework("langgraph", serves=("1.0", "0.3"), garbled_streams=("1.0",), path=f"/a2a/{ASSISTANT}"),
        Framework("crewai", serves=("0.3",), speaks=("0.3",), remembers=False),
        Framework(
            "mastra",
            serves=("1.0", "0.3"),
            speaks=("1.0", "0.3"),
            keeps_context=False,
            path="/api/a2a/hotels",
            card="/api/.well-known/hotels/agent-card.json",
        ),
    )
}

SERVERS = [_ALL[name] for name in os.environ.get("FRAMEWORKS", "").split() or _ALL]
CLIENTS = [framework for framework in SERVERS if framework.speaks]

# Each way to an agent, with the `Trust-Caller` that it sees. The last two lead through both proxies.
ROUTES = {"direct": None, "inbound": None, "gateway": None, "did": did("alice"), "capability": did("alice")}


def only(fixture, name):
    """Gives a test one framework as its `client` or `server`, and skips it if that one was not chosen."""
    chosen = [framework for framework in SERVERS if framework.name == name]
    return pytest.mark.parametrize(fixture, chosen, indirect=True, ids=[name] * len(chosen))
