"""What it costs to carry a user. Each call has a user, a chain and a handle of its own, so no cache helps."""

import asyncio
import json
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from uuid import uuid4

from a2a_proxy.crypto import chain as chains
from bench import load
from bench.measure import SIGNED, VERIFIED, Contender, cpu_per_call, ratio_table
from bench.rig import CALLER, HOTELS
from tests.support.names import identity
from tests.support.ports import free_port

FRONT, PLANNER = identity("front"), identity("planner")
ROUTE = [FRONT, PLANNER, CALLER, HOTELS]
VOUCHED = {"users": {"vouched_by": [FRONT.did], "required": True}}


def for_a_user(route, **options):
    """A call on the last hop of `route`, with a link for each hop."""
    now, user = time.time(), f"jwt:https://login.example#{uuid4().hex}"
    (first, second), *later = pairwise(route)
    about = {"scope": ["rooms"], "claims": {"groups": ["travel", "staff"]}}
    chain = chains.start(first, second.did, user, txn=uuid4().hex, expires=now + 3600, now=now, **about)
    for sender, receiver in later:
        chain = chains.extend(chain, sender, receiver.did, now=now)
    return load.request("/", route[-2], route[-1].did, chain=chain, **options)


@dataclass(kw_only=True)
class WithHandles(Contender):
    """Before a round is measured, its agent gets a call with two links for each call that it will make."""

    inbound_port: int

    async def requests(self, count):
        held, handles = iter([for_a_user(ROUTE[:-1], headers={"X-Hold": "1"}) for _ in range(count)]), []

        async def connection():
            reader, writer = await asyncio.open_connection("127.0.0.1", self.inbound_port)
            for raw in held:
                writer.write(raw)
                _, body = await load.reply(reader)
                handles.append(json.loads(body)["result"]["task"]["metadata"]["handle"])
            writer.close()

        await asyncio.gather(*(connection() for _ in range(load.CONNECTIONS)))
        return [self.request(headers={"Trust-Context": handle}) for handle in handles]


def _inbound(rig, signed, both):
    """Returns a call without a chain beside one with it, and beside one whose agent also gets a handle."""
    name, request = f"inbound, {signed}", partial(for_a_user, ROUTE, both=both)
    plain = Contender(name, rig.inbound(), partial(load.request, "/", CALLER, HOTELS.did, both=both), SIGNED)
    passing = {"targets": {"pass_user": [PLANNER.did]}}
    outbound = {"listen": f"127.0.0.1:{free_port()}"}
    proxies = {
        f"{name}, three links": rig.inbound(VOUCHED),
        f"{name}, three links and a handle": rig.inbound(VOUCHED | passing, outbound=outbound),
    }
    return [(plain, Contender(name, proxy, request, SIGNED)) for name, proxy in proxies.items()]


def _outbound(rig):
    port = free_port()
    targets = {"pass_user": [HOTELS.did], "require_user": True}
    caller = {"url": rig.agent.url, "path": "/", "targets": targets, **VOUCHED}
    proxy = rig.outbound(caller=caller, inbound={"listen": f"127.0.0.1:{port}"})
    request = partial(load.request, f"/did/{HOTELS.did}/")
    plain = Contender("outbound", rig.outbound(), request, VERIFIED)
    return plain, WithHandles("outbound, adding the third link", proxy, request, VERIFIED, inbound_port=port)


def _together(sender, receiver):
    sums = [a + b for a, b in zip(sender.samples, receiver.samples, strict=True)]
    return replace(sender, name="both proxies, default signatures, three links", samples=sums)


async def cost(rig, options):
    outbound, inbound = _outbound(rig), _inbound(rig, "default signatures", both=True)
    pairs = [outbound, *inbound, *_inbound(rig, "proof alone", both=False)]
    await cpu_per_call(list({each.name: each for pair in pairs for each in pair}.values()), options)
    pairs.insert(0, tuple(map(_together, outbound, inbound[0])))
    ratio_table("CPU for a 1 KB call, with and without a user's chain", pairs, 1.5)
