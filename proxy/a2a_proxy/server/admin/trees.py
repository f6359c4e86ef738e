"""Serves the call trees of one `txn`. It is not indexed, so receipts around a given time are searched.

The proofs in those receipts are verified, as by `receipts trace`. The hash chains that hold them are not.
"""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from a2a_proxy.crypto import proof
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts import query
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import MAX_NUMBER, Checkpoint, Signer, read_entry
from a2a_proxy.receipts.trace import report, tree
from a2a_proxy.server.admin import parameters
from a2a_proxy.store.base import EARLIEST, LATEST, Chain, Place, Store
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_SCANNED = 5000  # before the time, and as many after it
MAX_FOUND = 500  # on either side too

Receipt = dict[str, Any]


async def of_txn(runtime: Runtime, asked: parameters.Asked) -> dict[str, Any]:
    """Raises ValueError. `complete` tells whether the whole store was searched."""
    at, txn = parameters.whole(asked, "at", MAX_NUMBER, MAX_NUMBER), asked.get("txn", "").strip()
    if not proof.is_txn(txn):
        raise ValueError("`txn` must be that of a receipt")
    store = runtime.store
    found, is_complete = await _around(store, at, lambda receipt: receipt.get("txn") == txn)
    # A receiver learns no `txn` from a call that has only an envelope, so its receipt is found by `call`.
    if calls := _only_sent(found):
        more, _ = await _around(store, at, lambda each: "txn" not in each and each.get("call") in calls)
        found += more
    chains = await store.chains() if found else []
    return {"items": await asyncio.to_thread(_trees, found, chains, txn), "complete": is_complete}


async def _around(store: Store, at: int, is_wanted: Callable[[Receipt], bool]) -> tuple[list[Receipt], bool]:
    found, is_complete = list[Receipt](), True
    for first, last, backwards in (EARLIEST, Place(at, "", 0), True), (Place(at, "", 0), LATEST, False):
        scanned, most = 0, len(found) + MAX_FOUND
        async for place, entry in query.candidates(store, Filter(), first, last, backwards):
            if scanned == MAX_SCANNED or len(found) == most:
                is_complete = False
                break
            scanned += 1
            if is_wanted(receipt := read_entry(place.chain, entry)):
                found.append(receipt)
    return found, is_complete


def _only_sent(receipts: list[Receipt]) -> Collection[object]:
    sent = {each.get("call") for each in receipts if "envelope_text" in each and each["action"] == "a2a_send"}
    return sent - {each.get("call") for each in receipts if each["action"] == "a2a_receive"}


def _trees(receipts: list[Receipt], chains: list[Chain], txn: str) -> list[dict[str, Any]]:
    wanted = {each["chain"] for each in receipts}
    signers = {chain.id: _signer(chain) for chain in chains if chain.id in wanted}
    keys: dict[str, set[bytes]] = {}
    for signer in signers.values():
        keys.setdefault(signer.did, set()).add(signer.public)
    signed = [(signers[each["chain"]], each) for each in receipts if each["chain"] in signers]
    signed.sort(key=lambda pair: (pair[1]["at"], pair[1]["seq"]))
    return [report.as_json(each) for each in tree.trees(signed, keys, Filter(txn=txn))]


def _signer(chain: Chain) -> Signer:
    try:
        return Checkpoint.verified(chain.checkpoint.decode(errors="replace")).signer
    except ValueError as error:
        advice = f"in the store, the checkpoint of chain {chain.id} is false: {error}; run `receipts verify`"
        raise Refusal(Reason.STORE_UNAVAILABLE, advice) from None
