"""Decides whose signatures to accept when reading the store or an archive."""

from collections.abc import Iterable, Iterator, Sequence

from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts.known_keys import Link, verified_link, with_linked
from a2a_proxy.receipts.lines import Signer


class SignerPolicy:
    """Its methods raise ValueError with the cause.

    A signer is known if `--signer` names it, or if it is the config's or linked from a key that is. With
    `--signer` no other is accepted. Without, a stranger's receipts are accepted as that stranger's.
    """

    def __init__(self, named: Sequence[str] = (), own: Iterable[Identity] = ()) -> None:
        self.named = named
        self.own = {Signer(each.did, key.multibase) for each in own for key in each.keys}
        self.seen: dict[Signer, None] = {}  # These signed what was admitted.
        self._witnessed: dict[Signer, Sequence[Signer]] = {}
        self._links: dict[str, Link] = {}

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    @property
    def strangers(self) -> list[Signer]:
        """Returns, if there is a config, those who signed and are not known."""
        return [signer for signer in self.seen if self.own and not self.knows(signer)]

    def witnesses(self, signer: Signer, witnesses: Sequence[Signer]) -> Sequence[Signer]:
        """Returns those of a cut stretch, or none if one is another key of the chain's signer."""
        return witnesses if witnesses and with_linked([signer], self.links).isdisjoint(witnesses) else ()

    def add_links(self, tokens: Iterable[str]) -> None:
        if new := {token: verified_link(token) for token in tokens if token not in self._links}:
            self._links |= new
            self.own = with_linked(self.own, self.links)

    def knows(self, signer: Signer) -> bool:
        """Tells whether a signer is an expected one.

        A did:web's bare name stands for any key, unless the config has that DID's keys.
        """
        is_named = signer.did in self.named and all(each.did != signer.did for each in self.own)
        return is_named or self.knows_key(signer)

    def knows_key(self, signer: Signer) -> bool:
        return signer in self.own or signer.is_pinned(self.named)

    def admit(self, chain: str, signer: Signer, witnesses: Sequence[Signer] = ()) -> None:
        if self.named and not self.knows(signer):
            raise ValueError(f"chain {chain} was signed by {signer}, which no --signer names")
        if self.witnesses(signer, witnesses):
            self.admit_witnesses(chain, signer, witnesses)
            self._witnessed[signer] = witnesses
        self.seen[signer] = None

    def admit_witnesses(self, chain: str, signer: Signer, witnesses: Sequence[Signer]) -> None:
        """Raises ValueError unless the witnesses can vouch for the signer.

        Anybody can put a true checkpoint beside false receipts, so a witness must be known or linked.
        """
        if not self.vouches(witnesses, signer):
            raise ValueError(
                f"it is only the word of {listed(witnesses)} that {signer} signed these receipts of chain "
                f"{chain}. If you trust that, name both with --signer"
            )

    def admit_segment(self, signers: Sequence[Signer]) -> None:
        if self.named and not any(map(self.knows, signers)):
            raise ValueError(f"the segment was signed by {listed(signers)}, which no --signer names")
        self.seen |= dict.fromkeys(signers)

    def admit_eraser(self, eraser: Signer, recorder: Signer) -> None:
        """Raises ValueError unless this key may erase the recorder's bodies.

        Anybody can sign an erasure, so a known signer's bodies take a known key, or one of its own.
        """
        if not (self.vouches([eraser], recorder) or (eraser in self.seen and not self.knows(recorder))):
            raise ValueError(
                f"bodies were erased by {eraser}, which is no key of {recorder}. "
                "If you trust that, name both with --signer"
            )

    def vouches(self, signers: Sequence[Signer], *of_chains: Signer) -> bool:
        """Tells whether one of the signers is known, or is a key of one who signed the chains."""
        return any(map(self.knows, signers)) or not with_linked(of_chains, self.links).isdisjoint(signers)

    def notes(self) -> Iterator[str]:
        yield from (f"{signer} signed, and is none of the config's keys." for signer in self.strangers)
        for signer, witnesses in self._witnessed.items():
            yield f"it is the word of {listed(witnesses)} that {signer} signed some of these receipts."


def listed(signers: Iterable[Signer]) -> str:
    return " and ".join(map(str, signers))
