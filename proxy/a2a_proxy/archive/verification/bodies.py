"""Checks each archived body against its receipts, and each pack against its own checksum."""

import time
from collections.abc import Sequence

from a2a_proxy.archive import packs
from a2a_proxy.archive.body_reader import BodyReader, FalseBodies, NoBodies
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.packs import Pointer
from a2a_proxy.archive.verification.audit import ArchiveAudit
from a2a_proxy.archive.verified import Verified
from a2a_proxy.crypto.keys import Key

STATES = ("checked", "erased", "expired", "missing", "encrypted")


class KeptBodies:
    """`retention` is the seconds for which bodies should be there, which only a config tells."""

    def __init__(self, bucket: Bucket, keys: Sequence[Key], retention: float, audit: ArchiveAudit) -> None:
        self._bucket, self._reader, self._audit = bucket, BodyReader(bucket, keys), audit
        self._expiry = (time.time() - retention) * 1000

    async def check(self, found: Verified) -> None:
        if "bodies" not in (receipt := found.receipt):
            return
        audit, which = self._audit, f"the bodies of receipt {receipt['seq']} of chain {receipt['chain']}"
        try:
            async for _ in self._reader.covered(receipt):
                pass
            audit.bodies["checked"] += 1
        except NoBodies as none:
            is_early = none.absence == "expired" and receipt["at"] > self._expiry
            audit.bodies["missing" if is_early else none.absence] += 1
            if none.erased_by:
                pointer = Pointer.parse(receipt["bodies"])
                audit.erasures.setdefault(
                    (none.erased_by, found.signer), packs.name(pointer.writer, pointer.first)
                )
        except FalseBodies as error:
            audit.problems.add(found.source, f"{which} are false: {error}", found.number)
        except (AttributeError, LookupError, TypeError):  # A chain's signer can sign any JSON.
            audit.problems.add(found.source, f"{which} cannot be checked: it is malformed", found.number)

    async def check_packs(self) -> None:
        """Checks each pack's checksum.

        A sum is no signature. It shows damage where no receipt does, or where the key is not at hand.
        """
        for writer in await self._bucket.folders(packs.FOLDER):
            async for number in packs.numbers(self._bucket, writer):
                if (data := await self._bucket.get(name := packs.name(writer, number))) is not None:
                    self._audit.counts["packs"] += 1
                    if not packs.is_intact(data):
                        self._audit.problems.add(
                            name, "it was changed: it does not have the sum that it states"
                        )
