"""What a translated call costs, beside the same call to an agent of the caller's own version."""

from functools import partial

from bench import load
from bench.measure import SIGNED, VERIFIED, Contender, cpu_per_call, ratio_table
from bench.rig import CALLER, HOTELS

DIRECTIONS = [("0.3", "1.0"), ("1.0", "0.3")]


def inbound(rig, spoken, served):
    proxy = rig.inbound({"url": f"{rig.agent.url}/{served}", "translate": spoken != served})
    request = partial(load.request, "/", CALLER, HOTELS.did, version=spoken)
    return Contender(f"inbound, {spoken} to {served}", proxy, request, SIGNED)


def outbound(rig, spoken, served):
    proxy = rig.outbound(f"{rig.signer}/{served}", caller={"targets": {"translate": spoken != served}})
    request = partial(load.request, f"/did/{HOTELS.did}/", version=spoken)
    return Contender(f"outbound, {spoken} to {served}", proxy, request, VERIFIED)


async def cost(rig, options):
    pairs = [
        (side(rig, spoken, spoken), side(rig, spoken, other))
        for side in (inbound, outbound)
        for spoken, other in DIRECTIONS
    ]
    await cpu_per_call([each for pair in pairs for each in pair], options)
    ratio_table("CPU for a 1 KB call, with and without translation", pairs, 1.5)
