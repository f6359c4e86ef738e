"""Gathers the receipts and bodies of a task, and makes its conversation for the admin API."""

import asyncio
from collections.abc import Sequence
from typing import Any

from a2a_proxy.archive import verified
from a2a_proxy.archive.body_reader import BodyReader, FalseBodies, NoBodies
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.signers import SignerPolicy
from a2a_proxy.archive.verified import Keep, Verified
from a2a_proxy.config.models import Config
from a2a_proxy.receipts.conversation import calls
from a2a_proxy.receipts.conversation.holding import Holding, TooLong
from a2a_proxy.receipts.conversation.model import KeptReceipt, malformed
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.model import CHANGED
from a2a_proxy.store.base import Store

MAX_SECONDS = 10


class Gathering:
    """Takes matching receipts from any number of sources, and then adds their bodies. Raises TooLong."""

    def __init__(self) -> None:
        self.holding = Holding()
        self._found: dict[tuple[Signer, bytes], Verified] = {}

    @property
    def found(self) -> list[Verified]:
        """Returns the receipts oldest first, so that each pack of bodies is read about once."""
        return sorted(self._found.values(), key=lambda each: each.receipt["at"])

    def keeper(self, wanted: Filter) -> Keep:
        def keep(each: Verified) -> bool:
            is_wanted = wanted.matches(each.receipt) and each.receipt.get("outcome") != CHANGED
            if is_wanted and self._found.setdefault((each.signer, each.line), each) is each:
                self.holding.receipt(each.line)
            return is_wanted

        return keep

    async def with_bodies(
        self, each: Verified, readers: Sequence[BodyReader], policy: SignerPolicy
    ) -> KeptReceipt:
        """Adds its bodies to a receipt.

        Every archive that has the bodies must have the true ones. Raises ArchiveError.
        """
        witnesses = policy.witnesses(each.signer, each.witnesses)
        kept = KeptReceipt(each.receipt, each.line, each.signer, witnesses, policy.knows_key(each.signer))
        if "bodies" not in each.receipt or malformed(each.receipt):
            return kept._replace(absent="not recorded")
        kept, hold = kept._replace(absent="missing"), self.holding
        for reader in readers:
            try:
                bodies = [
                    hold.body(kind, hold.blocks(data)) async for kind, data in reader.covered(each.receipt)
                ]
                kept = kept._replace(bodies=bodies, absent="")
            except FalseBodies as error:
                return kept._replace(bodies=(), absent="", fault=str(error))
            except NoBodies as none:
                try:
                    if none.erased_by:
                        policy.admit_eraser(none.erased_by, each.signer)
                except ValueError as error:
                    return kept._replace(bodies=(), absent="", fault=f"its {error}")
                if kept.absent == "missing":
                    kept = kept._replace(absent=none.absence)
        return kept


async def conversation(
    config: Config, store: Store, bucket: Bucket | None, wanted: Filter
) -> list[dict[str, Any]]:
    """Returns the items that `receipts show --json` prints. `wanted` must name a task, context or request.

    Raises TooLong, FalseReceipts, ArchiveError, or the store's Refusal.
    """
    policy, gathering = SignerPolicy((), config.identities), Gathering()
    archive = (bucket, config.archive.url) if bucket and config.archive else None
    readers = [BodyReader(bucket, config.archive.decryption_keys)] if bucket and config.archive else []
    kept = []
    try:
        async with asyncio.timeout(MAX_SECONDS):
            await verified.learn_links(store, policy)
            await verified.read_own(store, archive, [wanted], gathering.keeper(wanted), policy)
            for each in gathering.found:
                found = await gathering.with_bodies(each, readers, policy)
                kept.append(found._replace(is_stranger=not policy.knows(each.signer)))
                await asyncio.sleep(0)  # Bodies in a cached pack are read without a pause.
    except TimeoutError:
        raise TooLong(f"it was not read in {MAX_SECONDS} s") from None
    return await asyncio.to_thread(_as_json, kept)


def _as_json(kept: Sequence[KeptReceipt]) -> list[dict[str, Any]]:
    return [item.to_json() for item in calls.conversation(calls.checked(kept, KnownKeys()))]
