"""Stores a change together with its receipt."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Literal, NamedTuple

from a2a_proxy.config.models import Agent, Config
from a2a_proxy.receipts.model import CHANGED, ChangeFields, ChangeReceipt
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.base import Step

Channel = Literal["command", "api", "consent page"]


class Trail(NamedTuple):
    recorder: Recorder
    agent: Agent  # Its key signs the receipts.
    channel: Channel

    @classmethod
    def of_operator(cls, recorder: Recorder, config: Config, channel: Channel) -> "Trail":
        """An operator's change holds for every agent, so the first one signs for them all."""
        return cls(recorder, next(iter(config.agents.values())), channel)

    async def record(self, change: ChangeFields, steps: Sequence[Step]) -> None:
        """Even a full store takes them. Raises Refusal if the store fails."""
        receipt: ChangeReceipt = {
            "action": "trust_change",
            "part": "answer",
            "outcome": CHANGED,
            "request_id": token_hex(12),
            "agent": self.agent.name,
            "changed_by": self.channel,
            **change,
        }
        await self.recorder.record(self.agent.identity, "admitted", receipt, steps)
