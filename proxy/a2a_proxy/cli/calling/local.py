"""Runs a private proxy for a command, so that its call takes the outbound path even without `serve`."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import aiohttp
from yarl import URL

from a2a_proxy.cli.common import fail
from a2a_proxy.config.errors import did_you_mean
from a2a_proxy.config.loader import Loaded
from a2a_proxy.config.models import Agent, Config, Listener
from a2a_proxy.config.rules import OwnWebhooks, Webhooks
from a2a_proxy.config.values import Secret
from a2a_proxy.directory.client import MAX_HEADER
from a2a_proxy.server.app import Server
from a2a_proxy.server.listeners.listeners import StartError

T = TypeVar("T")

MAX_REDIRECTS = 2

_QUIET = logging.NullHandler()


class Local:
    """The outbound listener, as the local agent reaches it."""

    def __init__(self, session: aiohttp.ClientSession, url: str, largest_event: int) -> None:
        self._session = session
        self.url = url
        self.largest_event = largest_event

    @asynccontextmanager
    async def request(
        self, method: str, path: str, headers: dict[str, str] | None = None, body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Follows a redirect only if it keeps the method and stays on this listener."""
        url = URL(self.url + path, encoded=True)
        for left in reversed(range(MAX_REDIRECTS + 1)):
            async with self._session.request(
                method, url, headers=headers, json=body, allow_redirects=False
            ) as response:
                location = response.headers.get("Location", "")
                if not (left and response.status in (307, 308) and location.startswith(f"{self.url}/")):
                    yield response
                    return
                url = URL(location, encoded=True)


def run(loaded: Loaded, name: str | None, job: Callable[[Local], Awaitable[T]]) -> T:
    """Does `job` as the agent `name`, which may be left out where only one has `targets`."""
    agent = _sender(loaded, name)

    async def main() -> T:
        async with _running(loaded, agent) as local:
            return await job(local)

    try:
        return asyncio.run(main())
    except StartError as error:
        fail(str(error), 2)


def _sender(loaded: Loaded, name: str | None) -> Agent:
    agents = loaded.config.agents
    senders = {each.name: each for each in agents.values() if each.targets and not each.gateway}
    if not senders:
        fail(f"No agent in {loaded.path.name} may call. Add `targets: {{}}` to one that is not a gateway.", 2)
    if name is None:
        if len(senders) > 1:
            fail(f"Several agents have `targets`. Name one with --from: {', '.join(senders)}.", 2)
        return next(iter(senders.values()))
    if name not in senders:
        fail(f"--from: no agent of that name has `targets`; {did_you_mean(name, senders)}", 2)
    return senders[name]


@asynccontextmanager
async def _running(loaded: Loaded, agent: Agent) -> AsyncIterator[Local]:
    """Other users of the machine can reach the port, so it takes a token that only this process has.

    It has no inbound listener, and leaves push notifications to the proxy that serves.
    """
    assert agent.targets
    token, listener = secrets.token_urlsafe(32), Listener.model_validate({"listen": free_address()})
    targets = agent.targets.model_copy(
        update={"token_file": Secret(Path(), token), "webhooks": OwnWebhooks()}
    )
    agents = {agent.name: agent.model_copy(update={"targets": targets, "url": None, "webhooks": Webhooks()})}
    config = loaded.config.model_copy(
        update={"inbound": None, "outbound": listener, "admin": None, "traces": None, "agents": agents}
    )
    async with serving(loaded, config, token) as local:
        yield local


@asynccontextmanager
async def serving(loaded: Loaded, config: Config, token: str) -> AsyncIterator[Local]:
    """Runs `config` in place of the one that was loaded, and logs nothing. Raises StartError."""
    assert config.outbound
    logging.root.addHandler(_QUIET)
    server = Server(replace(loaded, config=config, files=()))
    try:
        await server.start()
        async with aiohttp.ClientSession(
            headers={"Trust-Token": token},
            timeout=aiohttp.ClientTimeout(),  # the proxy has the config's limits
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
        ) as session:
            yield Local(session, config.outbound.public_url, config.limits.reply)
    finally:
        await server.stop()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return f"127.0.0.1:{held.getsockname()[1]}"
