"""Requests for a grant or for the approval of one call.

A request's id is a keyed hash of all that it is bound to, so every retry of a call finds the same one. Each
change of state replaces the revision that was read, and so only one of several concurrent changes succeeds.
A request is stored encrypted, and so is the message that is kept beside it while it waits.
"""

import json
import time
from collections.abc import Sequence
from hashlib import blake2b
from secrets import token_hex
from typing import Literal, NamedTuple

from msgspec.structs import replace

from a2a_proxy.config.models import Agent, Limits
from a2a_proxy.consent import listing
from a2a_proxy.crypto import sealing
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Delete, Enlist, Key, Put, PutFields, Step, Store, Swap
from a2a_proxy.wire.refusal import Reason, Refusal

ID_LENGTH = 32  # hex digits
NONCE_LENGTH = 24
# These are multiples of `limits.pending`: what one caller may have for all its users, and what one person or
# one rule's approvers may have from all callers. So no single caller can keep the others out.
PER_CALLER, PER_INBOX = 5, 20

_TRIES = 3

State = Literal["waiting", "approved", "declined", "used"]
Shown = Sequence[tuple[str, str]]  # These are the labels and texts that an approver reads.


class Ask(NamedTuple):
    """What a person is asked. It has a `scope` for a grant, and a `rule` for an approval."""

    caller: str
    user: str  # Without one, a grant may come from any wallet.
    via: Sequence[str]
    sub: str  # This tells the caller's own users apart.
    target: str
    skill: str
    reason: str
    scope: str = ""
    price: str = ""
    rule: str = ""
    has_approvers: bool = False
    parties: Sequence[str] = ()  # These have a hand in the call, so none of them is its approver.
    excerpt: str = ""
    digest: str = ""  # This covers the call's content.


class PendingRequest(NamedTuple):
    id: str
    nonce: str  # A link has it, so that it never leads to a later request with the same id.
    ask: Ask
    state: State
    expires: int
    decided_by: str = ""
    revision: str = ""

    @property
    def token(self) -> str:
        """Names it in its link."""
        return self.id + self.nonce

    def url(self, page: str, agent: Agent) -> str:
        return f"{page}requests/{agent.name}/{self.token}"

    @property
    def is_live(self) -> bool:
        return time.time() < self.expires

    @property
    def stands(self) -> bool:
        """Tells whether it has neither expired nor been used up."""
        return self.is_live and self.state != "used"


class Requests:
    """One agent's."""

    def __init__(self, store: Store, agent: Agent, limits: Limits, secrets: Secrets) -> None:
        self._store = store
        self._limits = limits
        self._namespace = listing.namespace(agent)
        self._secret = secrets.derive("consent request")
        self._id_secret = secrets.derive("consent request id")

    @classmethod
    async def of(cls, store: Store, agent: Agent, limits: Limits) -> "Requests":
        return cls(store, agent, limits, await keyring.secrets(store, agent.identity))

    async def current(self, ask: Ask) -> PendingRequest | None:
        """Returns the latest request for this, in whichever state."""
        return (await self._read([self._id_of(ask)]))[0]

    async def by_token(self, token: str) -> PendingRequest | None:
        [found] = await self._read([token[:ID_LENGTH]])
        return found if found and found.token == token and found.is_live else None

    async def shown(self, request: PendingRequest) -> Shown | None:
        """Returns None once the request no longer waits."""
        [stored] = await self._store.get([keys.message(self._namespace, request.id)])
        return sealing.unseal(self._secret, stored) if stored else None

    async def waiting(self, user: str, rule: str, page: slice) -> tuple[list[PendingRequest], int]:
        """Returns a page of those that wait for a user, or for a rule's approvers, and how many follow it."""
        ids = await listing.members(self._store, self._inbox(user, rule))
        found = await self._read(ids[page]) if ids[page] else []
        return [each for each in found if each and each.state == "waiting"], len(ids[page.stop :])

    async def open(self, ask: Ask, earlier: PendingRequest | None, shown: Shown = ()) -> PendingRequest:
        """Returns a waiting request in place of `earlier`, or the one that a concurrent call has just made.

        Raises RATE_LIMITED if too many wait.
        """
        if earlier and earlier.is_live and earlier.state == "waiting":
            return earlier
        self._store.require_room()
        new = PendingRequest(self._id_of(ask), token_hex(NONCE_LENGTH // 2), ask, "waiting", self._expiry())
        now = int(time.time())
        lists = [Enlist(key, new.id, new.expires, now, most) for key, most in self._lists(ask)]
        message = Put(
            keys.message(self._namespace, new.id), sealing.seal(self._secret, shown), new.expires - now
        )
        for _ in range(_TRIES):
            swap = self._swap(earlier, new, earlier.revision if earlier and earlier.state == "used" else "")
            if not (denied := await self._store.apply([*lists, swap, *([message] if ask.rule else [])])):
                return new
            if denied.step is not swap:
                break
            if (earlier := await self.current(ask)) and earlier.stands:
                return earlier
        advice = "too many requests wait on the consent page, by limits.pending; have some answered first"
        raise Refusal(Reason.RATE_LIMITED, advice, retry_after=60)

    async def decide(self, request: PendingRequest, state: State, person: str, *more: Step) -> bool:
        """Applies `more` along with the answer. Returns False if another answer came first."""
        ask = request.ask._replace(excerpt="")
        decided = request._replace(ask=ask, state=state, decided_by=person, expires=self._expiry())
        return not await self._store.apply(
            [self._swap(request, decided), *self._no_longer_waiting(request), *more]
        )

    def use(self, approved: PendingRequest) -> tuple[Swap, list[Step]]:
        """Returns the step that uses an approval up, and those that then give it back.

        A retry may meanwhile have put a waiting request in the place of the used one. That one's revision
        starts with the used one's, so giving back replaces either.
        """
        use = self._swap(approved, approved._replace(state="used"))
        give_back = replace(self._swap(None, approved), prefix=use.value.partition(" ")[0])
        return use, [give_back, *self._no_longer_waiting(approved)]

    def _id_of(self, ask: Ask) -> str:
        bound = json.dumps(ask._replace(reason="", parties=(), excerpt="")).encode()
        return blake2b(bound, key=self._id_secret, digest_size=ID_LENGTH // 2).hexdigest()

    def _expiry(self) -> int:
        return int(time.time() + self._limits.approval) + 1

    def _lists(self, ask: Ask) -> list[tuple[Key, int]]:
        """Returns each list that a waiting request is in, with its cap."""
        namespace, most = self._namespace, self._limits.pending
        lists = [
            (keys.listing(namespace, "caller for user", ask.caller, ask.user or ask.sub), most),
            (keys.listing(namespace, "caller", ask.caller), most * PER_CALLER),
        ]
        if ask.user or ask.has_approvers:
            lists.append((self._inbox(ask.user, ask.rule if ask.has_approvers else ""), most * PER_INBOX))
        return lists

    def _inbox(self, user: str, rule: str) -> Key:
        return keys.listing(self._namespace, *(("approvers", rule) if rule else ("user", user)))

    def _no_longer_waiting(self, request: PendingRequest) -> list[Step]:
        unlisted = (PutFields(key, {request.id: None}, 1) for key, _ in self._lists(request.ask))
        return [*unlisted, Delete(keys.message(self._namespace, request.id))]

    def _swap(self, old: PendingRequest | None, new: PendingRequest, revision_start: str = "") -> Swap:
        new = new._replace(revision=revision_start + token_hex(8))
        sealed = sealing.seal(self._secret, new._asdict() | {"ask": new.ask._asdict()})
        key, life = keys.request(self._namespace, new.id), new.expires - time.time()
        return Swap(key, f"{new.revision} {sealed}", f"{old.revision} " if old else None, life)

    async def _read(self, ids: Sequence[str]) -> list[PendingRequest | None]:
        stored = await self._store.get([keys.request(self._namespace, each) for each in ids])
        opened = (sealing.unseal(self._secret, text.partition(" ")[2]) if text else None for text in stored)
        return [PendingRequest(**each | {"ask": Ask(**each["ask"])}) if each else None for each in opened]
