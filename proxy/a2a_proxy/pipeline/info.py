"""`Trust-Info`: what the local agent is told of its peer, with each reply."""

import json
import time
from functools import lru_cache

import orjson

from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.routes import Route
from a2a_proxy.pipeline.verifying import Verifier
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import Reply


def add(exchange: Exchange, route: Route | None, witness: Verifier | None, reply: Reply) -> None:
    record, peer = (route.record, route.peer) if route else (None, None)
    verified = witness.verified if witness else None
    found_dead = exchange.outcome == Reason.AGENT_NOT_LIVE
    info = {
        "agentDid": record and record.did,
        "agentName": record and record.name,
        "trustScore": record and record.trust_score,
        "isLive": peer.is_live if peer else bool(record and record.is_live) and not found_dead,
        "isBattleTested": bool(record and record.battle_tested),
        "didVerified": bool(peer and (peer.card_signed or verified)),
        "responseVerified": verified,
        "verifiedAt": _timestamp(int(time.time())),
        "durationMs": round((time.perf_counter() - exchange.started) * 1000),
    }
    quick = orjson.dumps(info).decode()
    reply.trust["Trust-Info"] = quick if quick.isascii() and "\x7f" not in quick else json.dumps(info)


@lru_cache(maxsize=1)
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
