"""The did:web keys that a verifier knows independently of the receipts, because it got or fetched them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import monotonic

from a2a_proxy.crypto import key_links
from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.lines import Signer

MAX_LOOKUPS = 256
AT_ONCE = 32
SECONDS = 60  # No lookup starts once the earlier ones have taken this long together.

Lookup = Callable[[Sequence[str]], Mapping[str, Sequence[bytes] | str]]  # each DID's keys, or why it has none
Link = tuple[Signer, Signer]  # The first names the second as its own.


class KnownKeys:
    """If a DID has keys here, a signature of it that matches none of them is a failure."""

    def __init__(self, given: Iterable[Signer] = (), lookup: Lookup | None = None) -> None:
        self.by_did: dict[str, frozenset[bytes]] = {}
        for signer in given:
            self._add(signer.did, [signer.public])
        self._given = set(self.by_did)
        self._lookup = lookup
        self._failures: dict[str, str] = {}  # Each DID that was looked up is here, with "" if it resolved.
        self._spent = 0.0

    def look_up(self, dids: Iterable[str]) -> None:
        """Resolves those that are new, if that was asked for. Strangers chose them, so it has limits."""
        if not self._lookup:
            return
        new = [did for did in dict.fromkeys(dids) if did.startswith("did:web:") and did not in self._failures]
        del new[MAX_LOOKUPS - len(self._failures) :]
        while new and self._spent < SECONDS:
            started = monotonic()
            for did, found in self._lookup(new[:AT_ONCE]).items():
                self._failures[did] = found if isinstance(found, str) else ""
                if not isinstance(found, str):
                    self._add(did, found)
            self._spent += monotonic() - started
            del new[:AT_ONCE]

    def with_stated(self, stated: StatedKeys) -> StatedKeys:
        return {did: {*self.by_did.get(did, ()), *stated.get(did, ())} for did in (*self.by_did, *stated)}

    def confirms(self, signer: Signer, named: Sequence[str], links: Sequence[Link]) -> bool:
        """Tells whether a signer's key is named, is known as its DID's, or is linked from one that is."""
        starts = (signer, *(link[0] for link in links))
        return signer in with_linked(
            (each for each in starts if self._has(each) or each.is_pinned(named)), links
        )

    def contradictions(
        self, signers: Sequence[Signer], named: Sequence[str], links: Sequence[Link]
    ) -> Iterator[str]:
        """Yields a cause for each signer of receipts that states another key than those known of its DID."""
        self.look_up(signer.did for signer in signers)
        for signer in dict.fromkeys(signers):
            if signer.did in self.by_did and not self.confirms(signer, named, links):
                yield f"{signer.did} signed with {signer.key}, which is {self.mismatch(signer.did)}"

    def origin(self, did: str) -> str:
        """Says where a DID's keys came from, in words that can follow "a key"."""
        given = ["that was given"] if did in self._given else []
        return " or ".join(given + ["in its DID document"] * (self._failures.get(did) == ""))

    def why_unknown(self, did: str) -> str:
        if not self._lookup:
            return "give its key with --key, or pass --resolve"
        limits = f"--resolve stops after {MAX_LOOKUPS} DIDs or {SECONDS} s, so give its key with --key"
        return self._failures.get(did, limits)

    def mismatch(self, did: str) -> str:
        """Returns the end of a sentence about signatures of this DID that none of its keys made."""
        advice = "Either that is a forgery, or it had another key at the time: then add that one with --key"
        return f"no key {self.origin(did)}. {advice}"

    def _has(self, signer: Signer) -> bool:
        return signer.public in self.by_did.get(signer.did, ())

    def _add(self, did: str, keys: Iterable[bytes]) -> None:
        """Makes a new mapping, since a check that is under way may hold the old one."""
        self.by_did = self.by_did | {did: self.by_did.get(did, frozenset()).union(keys)}


def verified_link(token: str) -> Link:
    """Raises ValueError with the cause."""
    try:
        link = key_links.verified(token)
    except ValueError as error:
        raise ValueError(f"one of its `key_links` is false: {error}") from None
    return Signer(link.did, link.key), Signer(link.did, link.other)


def with_linked(signers: Iterable[Signer], links: Iterable[Link]) -> set[Signer]:
    """Returns the signers, and the keys that they have named as theirs, directly or in turn."""
    named: dict[Signer, list[Signer]] = {}
    for signer, other in links:
        named.setdefault(signer, []).append(other)
    reached = list(signers)
    for signer in reached:
        reached += named.pop(signer, ())
    return set(reached)
