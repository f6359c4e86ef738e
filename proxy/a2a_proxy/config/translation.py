"""Decides where `translate` and `targets.translate` apply."""

from collections.abc import Iterator

from a2a_proxy.config.errors import Fault, Keys
from a2a_proxy.config.models import Agent, Config


def translating_keys(agent: Agent) -> Iterator[Keys]:
    """Yields each key of the agent that turns translation on."""
    if agent.translate:
        yield ("translate",)
    if agent.targets and agent.targets.translate:
        yield ("targets", "translate")


def translates(config: Config) -> bool:
    return any(any(translating_keys(agent)) for agent in config.agents.values())


def translation_conflicts(agent: Agent) -> Iterator[Fault]:
    if not agent.translate:
        return
    if agent.protocol == "http":
        yield Fault(("translate",), "cannot apply with `protocol: http`, which reads no messages")
    elif not agent.served:
        yield Fault(
            ("translate",), "needs `url` or `gateway`; for the agent's own calls, set `targets.translate`"
        )
