"""One agent's relay in one direction: its settings, its URLs and its part of the store."""

from collections.abc import Iterator
from typing import NamedTuple

from a2a_proxy.config.models import Agent, Config, Webhooks
from a2a_proxy.pipeline.record import Side
from a2a_proxy.store import keyring
from a2a_proxy.store.base import Store
from a2a_proxy.store.keys import PushKeys
from a2a_proxy.wire import relay_urls


class PushRelay(NamedTuple):
    """`inbound` delivers to the agent's callers, and `outbound` to the agent's own webhooks."""

    agent: Agent
    side: Side
    settings: Webhooks

    @classmethod
    def of(cls, agent: Agent, side: Side) -> "PushRelay | None":
        settings = agent.webhooks if side == "inbound" else agent.targets and agent.targets.webhooks
        return cls(agent, side, settings) if settings and settings.relay else None

    @property
    def keys(self) -> PushKeys:
        return PushKeys(self.agent.did, self.agent.name, self.side)

    def folder(self, config: Config) -> str:
        """Returns what comes before the secret in each of its URLs."""
        assert config.inbound, "a config that relays has this listener"
        return relay_urls.folder(self.settings.relay_url or config.inbound.public_url, self.agent.name)

    async def secret(self, store: Store) -> bytes:
        """Returns what its webhooks and notifications are encrypted with. It outlives a rotation."""
        return (await keyring.secrets(store, self.agent.identity)).derive("push notification")


def relays_of(agent: Agent | None) -> Iterator[PushRelay]:
    if agent:
        yield from filter(None, (PushRelay.of(agent, "inbound"), PushRelay.of(agent, "outbound")))
