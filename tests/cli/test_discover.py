import asyncio
import json

import pytest

from tests.config.command import run
from tests.e2e.routing.market import Market
from tests.support.names import did
from tests.support.registry import Registry


@pytest.fixture
async def market(start, tmp_path):
    market = Market(start, tmp_path, await start(Registry()))
    for name, score in {"fair": 50, "best": 90, "poor": 10, "dead": 80}.items():
        await market.add(name, score)
    await market.add("cook", 70, capabilities=["cooking", "baking"])
    market.entries["dead"]["isLive"] = False
    await market.open({"min_trust": 20})
    return market


async def discover(market, *arguments):
    return await asyncio.to_thread(run, "discover", "-c", market.proxy.path, *arguments)


async def test_a_table_in_which_the_registrys_text_stays_text(market):
    market.entries["best"]["name"] = "be\x1b\nst"
    await market.proxy.stop()

    result = await discover(market, "--limit", 2)

    assert [line.split() for line in result.stdout.splitlines()] == [
        ["NAME", "TRUST", "LIVE", "DID", "CAPABILITIES"],
        [r"be\x1b\nst", "90", "yes", did("best"), "booking"],
        ["cook", "70", "yes", did("cook"), "cooking,", "baking"],
    ]
    assert (result.exit_code, result.stderr) == (0, "There are more: --page 2.\n")


async def test_filters(market):
    for arguments, names in [
        (["booking"], ["best", "fair"]),
        (["booking", "--all"], ["best", "dead", "fair"]),
        (["--query", "coo"], ["cook"]),
        (["--min-trust", 70], ["best", "cook"]),
        (["--limit", 2, "--page", 2], ["fair"]),
    ]:
        found = json.loads((await discover(market, *arguments, "--json")).stdout)
        assert [item["name"] for item in found["items"]] == names, arguments


@pytest.mark.parametrize(
    ("arguments", "down", "code", "told"),
    [
        (["flying"], False, 0, "No agent"),
        (["--min-trust", 101], False, 2, "must be a number from 0 to 100"),
        (["--query", "\udcff"], False, 2, "must be UTF-8"),
        ([], True, 1, "REGISTRY_UNAVAILABLE"),
    ],
)
async def test_nothing_to_list(market, arguments, down, code, told):
    market.registry.down = down
    result = await discover(market, *arguments)
    assert (result.exit_code, result.stdout) == (code, "") and told in result.stderr
