"""Joins calls into trees.

A call goes under another only on the word of the agent between them: the `parent` in its receipt, or its link
in a chain. A `txn` or a request id joins nothing by itself, since anybody can reuse one.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from a2a_proxy.crypto.chain import UserChain
from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.trace.hop import Hop, Testimony, first_text


class Tree(NamedTuple):
    rows: list[tuple[int, Hop]]  # with their depths, each before the calls that it led to
    txn: str
    namesakes: int = 0  # other trees with this `txn`


def trees(
    receipts: Iterable[tuple[Signer, dict[str, Any]]],
    stated: StatedKeys,
    wanted: Filter,
    keys: KnownKeys | None = None,
) -> list[Tree]:
    """Returns the trees that have a wanted receipt, oldest first."""
    of_calls = [each for each in receipts if each[1].get("part") != "push"]  # A notification is no call.
    calls: dict[Hashable, list[Testimony]] = {}
    for testimony in _heard(of_calls, stated, keys or KnownKeys()):
        calls.setdefault(testimony.hop_name, []).append(testimony)
    found = [_tree(root) for root in _Joiner(map(Hop.of, calls.values())).roots()]
    found.sort(key=lambda tree: min(hop.at for _, hop in tree.rows))
    uses = Counter(tree.txn for tree in found)
    return [
        tree._replace(namesakes=uses[tree.txn] - 1 if tree.txn else 0)
        for tree in found
        if any(wanted.matches(each.receipt) for _, hop in tree.rows for each in hop.testimony)
    ]


def _heard(
    receipts: Sequence[tuple[Signer, dict[str, Any]]], stated: StatedKeys, keys: KnownKeys
) -> Iterator[Testimony]:
    """A receipt is read again if a key for one of its signatures has been looked up since."""
    at_hand = keys.with_stated(stated)
    heard = []
    chains: dict[object, UserChain | None] = {}  # Both sides of a call have the same, which is held once.
    for each in receipts:
        heard.append(testimony := Testimony(*each, at_hand))
        testimony.chain = chains.setdefault(testimony.chain and testimony.text("user_chain"), testimony.chain)
    keys.look_up(did for each in heard for did in each.unchecked)
    at_hand = keys.with_stated(stated)
    for each, testimony in zip(receipts, heard, strict=True):
        if any(did in keys.by_did for did in testimony.unchecked):
            testimony = Testimony(*each, at_hand)
        if did := next((did for did in testimony.unchecked if did in keys.by_did), None):
            testimony.fault = f"a signature of {did} matches {keys.mismatch(did)}"
        yield testimony


def _tree(root: Hop) -> Tree:
    rows, waiting = [], [(0, root)]
    while waiting:
        depth, hop = row = waiting.pop()
        rows.append(row)
        hop.children.sort(key=lambda child: child.at)
        waiting += ((depth + 1, child) for child in reversed(hop.children))
    return Tree(rows, next((hop.txn for _, hop in rows if hop.txn), ""))


class _Joiner:
    def __init__(self, hops: Iterable[Hop]) -> None:
        self._hops = sorted(hops, key=lambda hop: hop.at)
        self._by_name: dict[tuple[str, ...], Hop] = {}
        self._by_chain: dict[str, Hop] = {}
        self._above: dict[Hop, Hop] = {}  # some ancestor of each hop that has one
        for hop in self._hops:
            if any(each.is_by_party for each in hop.testimony):
                self._index(hop)

    def roots(self) -> list[Hop]:
        for hop in self._hops:  # The list grows by the calls that have no receipt.
            parent = self._parent(hop)
            if parent and self._root(parent) is hop:
                hop.faults.append("it claims to serve a call that it led to")
            elif parent:
                parent.children.append(hop)
                self._above[hop] = parent
                hop.faults += _contradictions(parent, hop)
        return [hop for hop in self._hops if hop not in self._above]

    def _index(self, hop: Hop) -> None:
        if call := hop.said("call"):
            # Anybody can say that it made this call, so the callee's receipt or the signatures decide.
            rivals = self._by_name.get((hop.callee, call), hop), hop
            self._by_name[hop.callee, call] = max(rivals, key=lambda one: (bool(one.receives), one.is_signed))
        elif hop.receives:
            self._by_name[hop.callee, hop.said("request_id"), hop.txn] = hop
        if hop.chain:
            self._by_chain.setdefault(hop.chain.text, hop)

    def _parent(self, hop: Hop) -> Hop | None:
        named = first_text((each for each in hop.sends if each.is_by_party), "parent")
        name = hop.caller, named, first_text(hop.sends, "txn")
        if named and (parent := self._by_name.get(name[:2]) or self._by_name.get(name)):
            return parent
        if hop.chain and (earlier := hop.chain.earlier):
            if not hop.is_chain_checked:  # Anybody may have added its link to a true chain.
                return self._add(_of_link(earlier, hop))
            if earlier.text not in self._by_chain:
                self._by_chain[earlier.text] = self._add(_of_link(earlier, hop))
            return self._by_chain[earlier.text]
        if named:
            self._by_name[name] = self._add(Hop("", hop.caller, hop.at, hop.txn))
            return self._by_name[name]
        return None

    def _add(self, hop: Hop) -> Hop:
        self._hops.append(hop)
        return hop

    def _root(self, hop: Hop) -> Hop:
        """Shortens the way as it goes, so that a long line of calls costs little."""
        while above := self._above.get(hop):
            self._above[hop] = self._above.get(above, above)
            hop = self._above[hop]
        return hop


def _of_link(chain: UserChain, child: Hop) -> Hop:
    """Returns the call that a chain was signed for, of which there is no receipt."""
    at = chain.links[-1].claims["iat"] * 1000
    return Hop(chain.signers[-1], chain.audience, at, chain.txn, chain, child.is_chain_checked)


def _contradictions(parent: Hop, child: Hop) -> Iterator[str]:
    """Yields what a call says, and the call that it serves does not bear out."""
    if parent.receives and child.sends:
        if first_text(child.sends, "txn") not in {each.text("txn") for each in parent.receives}:
            yield "its `txn` is not that of the call that it serves"
        user = child.chain.user if child.chain else first_text(child.sends, "user")
        if user.startswith("jwt:") and user != first_text(parent.receives, "user"):
            yield "its user is not that of the call that it serves"
    if child.chain and parent.testimony:
        extended = child.chain.earlier
        was_believed = any(each.chain and "via" in each.receipt for each in parent.receives)
        if (extended or was_believed) and extended != parent.chain:
            yield "its chain does not extend that of the call that it serves"
