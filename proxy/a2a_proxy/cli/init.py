"""`a2a-proxy init`"""

import json
import os
import re
import shlex
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, create, fail
from a2a_proxy.cli.keygen import write_key
from a2a_proxy.config.errors import printable

if TYPE_CHECKING:
    from aiohttp import ClientSession

REGISTRY = "registry.yaml"
PORTS = (8080, 8081, 9090)  # inbound, outbound and admin
MAX_CARD = 2**20
TIMEOUT = 10


def command(
    agent_url: Annotated[str, typer.Argument(help="Where your agent runs, such as http://127.0.0.1:9000.")],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Write a config, key and registry for a running agent.

    They go beside the config file. No file is overwritten.
    """
    import asyncio

    from a2a_proxy.config import starter
    from a2a_proxy.wire import cards

    registry = config.parent / REGISTRY
    if config.name == REGISTRY:
        fail(f"{REGISTRY} is the registry's name; give the config another.", 2)
    _must_be_new(config, registry)
    url, card = asyncio.run(_find_card(_base_url(agent_url)))
    if cards.proof_did(card) is not None:
        fail(f"The agent at {url} is already behind an a2a-proxy. Give the URL of the agent itself.")

    key = config.parent / f"{starter.agent_name(card)}.key"
    _must_be_new(key)
    ports = _free_ports([url, *(interface.url for interface in cards.interfaces(card))])
    did = write_key(key)
    create(registry, starter.registry(card, did, ports[0]))
    create(config, starter.config(card, url, ports, REGISTRY))

    option = "" if config == DEFAULT_CONFIG else f" -c {shlex.quote(str(config))}"
    typer.echo(
        f"Wrote {config}, {registry} and {key}. Keep the key secret.\n\n"
        f"Start the proxy, which serves the agent at http://127.0.0.1:{ports[0]}:\n"
        f"  a2a-proxy serve{option}\n\n"
        "Then call the agent through it, from another terminal:\n"
        f"  a2a-proxy send{option} {did} hello"
    )


def _must_be_new(*paths: Path) -> None:
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        exists = "exists" if len(taken) == 1 else "exist"
        fail(f"{' and '.join(taken)} already {exists}, so nothing was written. Use another folder.", 2)


def _base_url(text: str) -> str:
    from a2a_proxy.config import parse
    from a2a_proxy.wire.cards import PATHS

    try:
        url = parse.base_url(text.strip() if "://" in text else f"http://{text.strip()}")
    except ValueError as error:
        fail(f"AGENT_URL: {error}", 2)
    for path in PATHS:
        url = url.removesuffix(path)
    return url.rstrip("/")


async def _find_card(url: str) -> tuple[str, dict[str, Any]]:
    """The card, and the URL under which it was found."""
    import aiohttp

    from a2a_proxy.wire.cards import PATHS

    parts, misses = urlsplit(url), []
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as session:
        for base in dict.fromkeys((url, f"{parts.scheme}://{parts.netloc}")):
            for path in PATHS:
                try:
                    return base, await _fetch_card(session, base + path)
                except TimeoutError:
                    fail(f"{base + path} did not answer within {TIMEOUT} s.")
                except aiohttp.ClientError as error:
                    fail(f"Cannot read {base + path}. Is the agent running?\n  {printable(str(error))[:300]}")
                except ValueError as error:
                    misses.append(f"  {base + path}: {printable(str(error))}")
    return fail("\n".join(["Found no agent card:", *misses]))


async def _fetch_card(session: "ClientSession", url: str) -> dict[str, Any]:
    """Raises ValueError if something else is there."""
    from a2a_proxy.wire import cards

    body = b""
    async with session.get(url, allow_redirects=False) as response:
        if response.status != 200:
            place = response.headers.get("Location")
            raise ValueError(f"HTTP {response.status}" + (f", to {place[:200]}" if place else ""))
        async for chunk in response.content.iter_any():
            if len(body := body + chunk) > MAX_CARD:
                raise ValueError(f"it is larger than {MAX_CARD >> 20}MiB")
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not cards.interfaces(card := cards.tidied(document)):
        raise ValueError("it lists no JSON-RPC, HTTP+JSON or gRPC interface of A2A 0.3 or 1.0")
    return card


def _free_ports(agent_urls: list[str]) -> list[int]:
    """The usual ports, or the next ones that neither the agent nor another program has."""
    taken = {int(port) for url in agent_urls for port in re.findall(r":([0-9]{1,5})(?:/|$)", url)}
    ports: list[int] = []
    for usual in PORTS:
        ports.append(next(port for port in count(usual) if port not in {*taken, *ports} and _is_free(port)))
    return ports


def _is_free(port: int) -> bool:
    import errno
    import socket

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True
