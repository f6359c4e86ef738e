"""Proxies that keep bodies, and what `receipts show` says of them."""

import asyncio
import json
from pathlib import Path

from tests.archive.sample import archived, settings, written
from tests.config.command import run
from tests.support.proxy import merged
from tests.support.waiting import eventually

BODIES = {"record": "bodies"}
BY_CALLER, BY_AGENT = "signed by the caller, countersigned by the agent", "signed by the agent"


def recording(directory, hotels=None, inbound=None, outbound=None, **options):
    """The options of a scene in which each side has an archive of its own."""
    sender = {"archive": settings(directory / "alices"), "agents": {"alice": BODIES}}
    return {
        "hotels": BODIES | (hotels or {}),
        "inbound": merged({"archive": settings(directory / "hotels")}, inbound or {}),
        "outbound": outbound is not False and merged(sender, outbound or {}),
        **options,
    }


def folder_of(proxy):
    return Path(proxy.config["archive"]["url"].removeprefix("file://"))


async def settled(*proxies):
    """Waits until all that the proxies have recorded is in their archives."""
    for proxy in proxies:
        await written(proxy)

        async def is_archived(proxy=proxy):
            places = {(each["chain"], each["seq"]) for each in await archived(folder_of(proxy))}
            return all((each["chain"], each["seq"]) in places for each in await proxy.receipts())

        await eventually(is_archived)


async def receipts(*arguments, code=0):
    result = await asyncio.to_thread(run, "receipts", *arguments)
    assert result.exit_code == code, result.output
    return result


async def items(*arguments, code=0):
    result = await receipts("show", "--json", *arguments, code=code)
    return [json.loads(line) for line in result.stdout.splitlines()]


async def shown(proxy, *arguments, code=0):
    await settled(proxy)
    return await items("-c", proxy.path, *arguments, code=code)


def said(found):
    """Each item as its role, its title, and the text of its parts."""
    return [(each["role"], each["title"], *(p.get("text") for p in each.get("parts", ()))) for each in found]


def spoken(found):
    return [each for each in said(found) if not each[1].startswith("state")]
