"""Locates a replica's card, and checks the replica's health."""

from functools import lru_cache

from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.directory.cards import OwnCardKey
from a2a_proxy.pipeline.replicas.replica import Replica
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire import urls


def card_key(agent: Agent, public: str, replica: Replica, version: str) -> OwnCardKey:
    """Returns the cache key of a replica's card.

    A `card_url` at one of the replicas stands for the same place at each.
    """
    card_url = agent.card_url and (_card_url(agent.card_url, agent.urls, replica.url) or agent.card_url)
    return OwnCardKey(replica.url, public, version, card_url, agent.credentials, replica.address, agent.urls)


def has_own(agent: Agent, replica: Replica) -> bool:
    """Tells whether the replica serves a card. It does not if `card_url` is at none of the replicas."""
    is_elsewhere = agent.card_url and not _card_url(agent.card_url, agent.urls, replica.url)
    return agent.protocol != "http" and not is_elsewhere


async def check(runtime: Runtime, agent: Agent, replica: Replica) -> None:
    """Raises Refusal unless the replica gives its card or, if it has none of its own, takes connections."""
    cards = runtime.directory.cards
    if not has_own(agent, replica):
        url = URL(replica.url)
        await cards.listening.get(str(url.with_host(replica.address) if replica.address else url))
    else:
        await cards.own.get(card_key(agent, runtime.public_urls[agent.name], replica, ""), max_age=0)


def rebased(url: URL, old: str, new: str) -> URL | None:
    """Returns what a URL at the replica `old` is at the replica `new`, or None if it is not at `old`."""
    source, target = urls.as_written(old), urls.as_written(new)
    if not urls.same_origin(url, source):
        return None
    rest = urls.below(url.raw_path, source.raw_path.rstrip("/"))
    path = url.raw_path if rest is None else target.raw_path.rstrip("/") + rest
    return target.origin().join(url.relative().with_path(path, encoded=True, keep_query=True))


@lru_cache(maxsize=4096)
def _card_url(card_url: str, listed: tuple[str, ...], replica: str) -> str | None:
    url = urls.as_written(card_url)
    # Where replicas share an origin, the card is that of the one under whose path it lies.
    closest = sorted(
        listed, key=lambda each: urls.below(url.raw_path, URL(each).raw_path.rstrip("/")) is None
    )
    return next((str(found) for each in closest if (found := rebased(url, each, replica))), None)
