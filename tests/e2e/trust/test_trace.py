"""One user's request through three proxies, in their receipts, logs and spans."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.e2e.fleet.test_traces import Collector, attributes
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.audit import exported, receipts
from tests.support import release
from tests.support.agent import Agent
from tests.support.caller import UNSIGNED, Caller
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.proxy import Proxy
from tests.support.stub import MESSAGE, Stub


async def line_of_three(start, directory, issuer, **config):
    """Returns the proxies of travel, hotels and rooms, and the handles given. Each agent calls the next."""
    proxies, handles = {}, []

    def calling(name, peer):
        async def handle(request):
            handles.append(request.headers["Trust-Context"])
            url, headers = proxies[name].via(name, f"/did/{did(peer)}"), {"Trust-Context": handles[-1]}
            assert (await Caller(name, url, sign=UNSIGNED, headers=headers).stream()).refusal is None
            return MESSAGE

        return Stub(handle)

    believes = {"users": {"vouched_by": [did("travel")]}}
    signs_in = {
        "callers": {"accept": ["jwt"], "jwt": issuer.settings | {"users": True, "share_claims": ["team"]}}
    }
    for name, peer, rules in (
        ("rooms", None, believes),
        ("hotels", "rooms", believes),
        ("travel", "hotels", signs_in),
    ):
        agent = await start(calling(name, peer) if peer else Agent())
        settings = {"url": agent.url, **rules} | ({"targets": {"pass_user": [did(peer)]}} if peer else {})
        registry = [{"did": did(peer), "url": proxies[peer].url(peer)}] if peer else None
        proxies[name] = await start(
            Proxy(directory, {"agents": {name: settings}, **config}, registry=registry)
        )
    return [*reversed(proxies.values())], handles


async def ask(travel, token):
    headers = {"Authorization": f"Bearer {token}", "X-Request-Id": "the-same"}
    assert (await Caller("user", travel.url("travel"), sign=UNSIGNED, headers=headers).send()).refusal is None


async def test_each_request_is_one_tree_in_receipts_logs_and_spans(start, tmp_path):
    issuer, collector = await start(Issuer()), await start(Collector())
    proxies, handles = await line_of_three(
        start, tmp_path, issuer, traces={"endpoint": collector.url, "sample": 1}
    )
    travel, hotels, rooms = proxies
    ann, token = f"jwt:{issuer.url}#ann", issuer.token(team="night-shift")
    await asyncio.gather(ask(travel, token), ask(travel, issuer.token(sub="ben")))
    files = [(await exported(proxy))[0] for proxy in proxies]

    tree = json.loads(await receipts("trace", *files, "--user", ann, "--json"))
    assert [(c["depth"], c["caller"], c["user"], c["verdict"], c["missing"]) for c in tree["calls"]] == [
        (0, ann, ann, "word", []),
        (1, did("travel"), ann, "proved", []),
        (2, did("hotels"), ann, "proved", []),
    ]
    assert "2 calls in 1 tree: 2 proved" in await receipts("trace", "-c", hotels.path, "--txn", tree["txn"])
    assert {each["user"] for each in await rooms.receipts(txn=tree["txn"])} == {ann}

    said = {"user": ann, "txn": tree["txn"], "parent": tree["calls"][1]["call"]}
    assert (await hotels.logged(side="outbound", **said))["via"] == (did("travel"), did("hotels"))
    for proxy in proxies:
        await proxy.stop()
    (span,) = (each for each in map(attributes, collector.spans) if each.get("a2a.parent") == said["parent"])
    assert (span["a2a.user"], span["a2a.txn"]) == (ann, tree["txn"])
    assert [each.string_value for each in span["a2a.via"].values] == [did("travel"), did("hotels")]
    told = readable(collector.raw, *(proxy.logs for proxy in proxies))
    assert not [secret for secret in (token, "night-shift", *handles) if secret in told]


@pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")
async def test_the_release_verifies_an_export_with_chains(start, tmp_path):
    issuer = await start(Issuer())
    (travel, hotels, _), _ = await line_of_three(start, tmp_path, issuer)
    await ask(travel, issuer.token())
    file, found = await exported(hotels)
    command = [sys.executable, "-m", "a2a_proxy", "receipts", "verify", file]

    verdict = await asyncio.to_thread(
        subprocess.check_output, command, env=release.unpack(tmp_path / "release")
    )

    assert all("user_chain" in each for each in found)
    assert verdict.startswith(f"OK: {len(found)} receipts".encode())
