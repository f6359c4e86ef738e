"""`Trust-Info`: what the local agent is told of its peer, with each reply."""

import json
import time
from functools import lru_cache

import orjson

from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import PeerStatus
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import Reply

_NO_PEER = PeerStatus("")


def add(ctx: Context, reply: Reply) -> None:
    record = ctx.record
    peer = record.peer or _NO_PEER
    entry, is_live = peer.entry, peer.is_live
    if is_live is None:  # The peer was refused before that was settled.
        is_live = bool(entry and entry.is_live) and record.outcome != Reason.AGENT_NOT_LIVE
    info = {
        "agentDid": entry and entry.did,
        "agentName": entry and entry.name,
        "trustScore": entry and entry.trust_score,
        "isLive": is_live,
        "isBattleTested": bool(entry and entry.battle_tested),
        "didVerified": peer.card_signed or bool(record.response_verified),
        "responseVerified": record.response_verified,
        "verifiedAt": _timestamp(int(time.time())),
        "durationMs": round((time.perf_counter() - record.started) * 1000),
    }
    quick = orjson.dumps(info).decode()
    reply.trust["Trust-Info"] = quick if quick.isascii() and "\x7f" not in quick else json.dumps(info)


@lru_cache(maxsize=1)
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
