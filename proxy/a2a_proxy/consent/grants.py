"""Grants that users gave on the consent page. They are revoked and charged like wallet delegations."""

import json
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from a2a_proxy.config.models import Agent
from a2a_proxy.consent import listing
from a2a_proxy.consent.requests import Ask, PendingRequest
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.crypto.money import Money
from a2a_proxy.incidents.revocations import Revocation
from a2a_proxy.incidents.trail import Trail
from a2a_proxy.store import keys
from a2a_proxy.store.base import Delete, Enlist, Key, Put, PutFields, Store
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_GRANTS = 200  # of one user at one agent

_VERSION = "1."


class StoredGrant(NamedTuple):
    binding: str  # This is a hash of the calls that it is for.
    caller: str
    via: Sequence[str]
    target: str
    user: str
    nonce: str
    scope: str
    expires: int
    limit: str  # It is empty, or such as `50.00 USD`.

    @classmethod
    def for_request(cls, request: PendingRequest, user: str, expires: int, limit: str) -> Self:
        ask, nonce = request.ask, request.nonce
        return cls(_binding(ask), ask.caller, ask.via, ask.target, user, nonce, ask.scope, expires, limit)

    @property
    def grant(self) -> Grant:
        limit = Money.parse(self.limit) if self.limit else None
        return Grant(self.user, self.nonce, self.scope, self.expires, limit)


class GrantStatus(NamedTuple):
    stored: StoredGrant
    spent: int  # in units of its limit's currency


def _binding(ask: Ask) -> str:
    """Returns the hash under which a call finds its grant.

    A wallet is not known before its grant is found, so the caller's own `sub` stands for it.
    """
    return keys.fingerprint(ask.caller, ask.user, ask.sub, ask.target, ask.scope, *ask.via)


class Grants:
    """One agent's."""

    def __init__(self, store: Store, agent: Agent) -> None:
        self._store = store
        self._namespace = listing.namespace(agent)

    async def find(self, ask: Ask) -> Grant | None:
        found = await self._read([_binding(ask)])
        return found[0].grant if found else None

    async def status(self, ask: Ask) -> GrantStatus | None:
        """Returns the grant that holds for such calls, with its spend."""
        found = await self._read([_binding(ask)])
        statuses = await self._statuses(found[0].user, found) if found else []
        return statuses[0] if statuses else None

    async def check_may_give(self, user: str) -> None:
        if any(await self._store.get([keys.revocation(user, None)])):
            advice = "the operator has revoked all this user's grants, future ones too; ask the operator"
            raise Refusal(Reason.DELEGATION_REVOKED, advice)

    async def reserve(self, stored: StoredGrant) -> None:
        """Makes room for a grant in its user's list. Raises Refusal if the user may give none."""
        await self.check_may_give(stored.user)
        listed = Enlist(self._list(stored.user), stored.binding, stored.expires, int(time.time()), MAX_GRANTS)
        if await self._store.apply([listed]):
            raise Refusal(Reason.RATE_LIMITED, f"you have {MAX_GRANTS} grants here; revoke one first")

    def giving(self, stored: StoredGrant) -> Put:
        """Returns the step by which it takes the place of any earlier grant for the same calls."""
        value = _VERSION + json.dumps(stored._asdict())
        return Put(self._key(stored.binding), value, stored.expires - time.time())

    async def of_user(self, user: str) -> list[GrantStatus]:
        """Returns those that have neither expired nor been revoked."""
        bindings = await listing.members(self._store, self._list(user))
        return await self._statuses(user, [each for each in await self._read(bindings) if each.user == user])

    async def _statuses(self, user: str, grants: Sequence[StoredGrant]) -> list[GrantStatus]:
        revocations = [keys.revocation(user, nonce) for nonce in (None, *(each.nonce for each in grants))]
        totals = [keys.spend(user, each.nonce, each.limit.partition(" ")[2]) for each in grants]
        all_revoked, *found = await self._store.get([*revocations, *totals])
        return [
            GrantStatus(each, int(spent or 0))
            for each, revoked, spent in zip(grants, found[: len(grants)], found[len(grants) :], strict=True)
            if not (revoked or all_revoked)
        ]

    async def revoke(self, stored: StoredGrant, trail: Trail) -> None:
        """Revokes and deletes a grant.

        The revocation also stops a call that has found the grant, and has not yet claimed it.
        """
        revocation, life = Revocation(stored.user, stored.nonce), stored.expires - time.time() + 60
        unlisted = PutFields(self._list(stored.user), {stored.binding: None}, 1)
        await revocation.make_own(trail, life, [Delete(self._key(stored.binding)), unlisted])

    def _key(self, binding: str) -> Key:
        return keys.grant(self._namespace, binding)

    def _list(self, user: str) -> Key:
        return keys.listing(self._namespace, "grants", user)

    async def _read(self, bindings: Sequence[str]) -> list[StoredGrant]:
        values = await self._store.get(list(map(self._key, bindings))) if bindings else []
        texts = (each.removeprefix(_VERSION) for each in values if each and each.startswith(_VERSION))
        return [each for text in texts if (each := StoredGrant(**json.loads(text))).expires > time.time()]
