"""The indexes by which the consent page finds a person's requests and grants."""

import time

from a2a_proxy.config.models import Agent
from a2a_proxy.store.base import Key, Store


def namespace(agent: Agent) -> str:
    """Returns the name under which an agent's requests and grants are stored.

    Two agents of one config may have the same key, and still share nothing here.
    """
    return f"{agent.did} {agent.name}"


async def members(store: Store, key: Key) -> list[str]:
    """Returns those that have not expired, the first to expire first."""
    listed, now = await store.fields(key), time.time()
    live = {member: int(until) for member, until in listed.items() if int(until) >= now}
    return sorted(live, key=live.__getitem__)
