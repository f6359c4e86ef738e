"""Trees of calls as text and as JSON. Whatever a party wrote is escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from a2a_proxy.receipts.display import Table, counted, outcome_of, printable, shortened
from a2a_proxy.receipts.lines import iso
from a2a_proxy.receipts.trace.hop import Hop, Testimony, first_text
from a2a_proxy.receipts.trace.tree import Tree

COLUMNS = ("CALL", "FOR", "OPERATION", "OUTCOME", "RECORDED", "EVIDENCE")
MAX_INDENT = 12
MAX_NAME = 32

_DID = re.compile(r"did:[a-z0-9]+:[\w.:%-]*[\w-]", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


class Names:
    """Gives each party a short name of its own. An agent chose its name itself, so a legend has the DIDs."""

    def __init__(self, heard: Iterable[Testimony]) -> None:
        self._chosen = {e.recorder: e.text("agent") for e in heard if _PLAIN_NAME.fullmatch(e.text("agent"))}
        self._given: dict[str, str] = {}
        self._uses: dict[str, int] = {}

    def __call__(self, party: str) -> str:
        if party and party not in self._given:
            short = party.partition("#")[2] if party.startswith("jwt:") else shortened(party)
            short = self._chosen.get(party) or short.replace(" ", "%20") or party
            short = short if len(short) <= MAX_NAME else f"{short[: MAX_NAME - 10]}..{short[-8:]}"
            uses = self._uses[short] = self._uses.get(short, 0) + 1
            self._given[party] = short if uses == 1 else f"{short} ({uses})"
        return self._given.get(party, "?")

    def within(self, sentence: str) -> str:
        return _DID.sub(lambda did: self._given.get(did[0], did[0]), sentence)

    def legend(self) -> Iterator[str]:
        width = max(map(len, self._given.values()), default=0)
        yield from (f"{short:{width}}  {party}" for party, short in self._given.items() if short != party)


def as_text(trees: Sequence[Tree]) -> Iterator[str]:
    names = Names(each for tree in trees for _, hop in tree.rows for each in hop.testimony)
    for tree in trees:
        yield from map(printable, _lines(tree, names))
        yield ""
    yield from map(printable, names.legend())
    hops = [hop for tree in trees for _, hop in tree.rows]
    verdicts = [_verdict(hop) for hop in hops]
    words = {"proved": "proved", "word": "on a party's word", "missing": "with no receipt", "false": "FALSE"}
    counts = ", ".join(f"{verdicts.count(kind):,} {said}" for kind, said in words.items() if kind in verdicts)
    yield ""
    yield f"{counted(len(hops), 'call')} in {counted(len(trees), 'tree')}: {counts}."
    if "proved" in verdicts:
        yield "Proved: the caller signed the call, the callee its answer, and each hop the chain, if any."


def as_json(tree: Tree) -> dict[str, Any]:
    calls = [
        {
            "depth": depth,
            "caller": hop.caller or None,
            "callee": hop.callee or None,
            "user": hop.user or None,
            "via": hop.chain.via if hop.chain and hop.user else None,
            **{name: hop.said(name) or None for name in ("call", "parent", "operation", "outcome", "state")},
            "at": hop.at,
            "verdict": _verdict(hop),
            "signed": {
                "call": hop.is_call_signed,
                "answer": hop.is_answer_signed,
                "user": hop.is_user_signed,
            },
            "missing": hop.missing,
            "faults": hop.faults,
            "notes": list(_notes(hop)),
            "receipts": [each.receipt for each in hop.sends + hop.receives],
        }
        for depth, hop in tree.rows
    ]
    ok = not any(hop.faults for _, hop in tree.rows)
    return {"txn": tree.txn or None, "ok": ok, "other_trees_with_txn": tree.namesakes, "calls": calls}


def _verdict(hop: Hop) -> str:
    return "false" if hop.faults else "proved" if hop.is_proved else "word" if hop.testimony else "missing"


def _lines(tree: Tree, names: Names) -> Iterator[str]:
    hops = [hop for _, hop in tree.rows]
    day = iso(min(hop.at for hop in hops)).partition("T")[0]
    heading = f"txn {tree.txn[:64]}" if tree.txn else "No txn"
    if first := next((hop for hop in hops if hop.user and not hop.faults), None):
        heading += f", for {first.user}, {_source_of_user(first, names)}"
    yield f"{day}  {heading}"
    rows = [_row(branch, hop, names) for branch, hop in zip(_branches(tree), hops, strict=True)]
    yield from (f"  {line}" for line in Table(COLUMNS).lines(rows))
    remarks = []
    for hop in hops:
        call = f"{names(hop.caller)} -> {names(hop.callee)}"
        remarks += [f"FALSE: {call}: {names.within(fault)}." for fault in hop.faults]
        if hop.missing:
            side = "sender" if hop.receives else "receiver"
            lacking = "both receipts" if len(hop.missing) == 2 else f"the {side}'s receipt"
            remarks.append(f"Missing: {lacking} of {call}.")
        remarks += [f"Note: {call}: {names.within(note)}." for note in _notes(hop)]
    if tree.namesakes:
        others = counted(tree.namesakes, "other tree")
        remarks.append(f"Note: this txn is also in {others}, which nothing here ties to this one.")
    yield from (f"  {remark}" for remark in dict.fromkeys(remarks))


def _source_of_user(hop: Hop, names: Names) -> str:
    if hop.chain and hop.chain.user == hop.user:
        return f"as {names(hop.chain.signers[0])} vouches" if hop.is_user_signed else "by an unchecked chain"
    recorder = next(each.recorder for each in hop.testimony if each.text("user") == hop.user)
    return f"as {names(recorder)} vouches"


def _branches(tree: Tree) -> Iterator[str]:
    """Yields the lines that are drawn before each call."""
    last = {hop.children[-1] for _, hop in tree.rows if hop.children}
    stems: list[str] = []
    for depth, hop in tree.rows:
        del stems[max(depth - 1, 0) :]
        indent = "".join(stems) if depth <= MAX_INDENT else f"({depth} deep) ".rjust(3 * MAX_INDENT)
        yield indent + ("└─ " if hop in last else "├─ ") if depth else ""
        if depth:
            stems.append("   " if hop in last else "│  ")


def _row(branch: str, hop: Hop, names: Names) -> list[object]:
    call = f"{branch}{names(hop.caller)} -> {names(hop.callee)}"
    user = names(hop.user) if hop.user else None
    if not hop.testimony:
        return [call, user, None, None, None, "no receipt" + ("; signed link" if hop.is_user_signed else "")]
    if peer := hop.said("peer"):
        call += f" -> {names(peer)}"
    outcome = outcome_of(hop.testimony[0].receipt)
    if hop.sends and (seen := hop.sends[-1].text("outcome")) != hop.said("outcome"):
        outcome += f"; sender: {seen}"
    time = iso(hop.at).rpartition("T")[2]
    return [call, user, hop.said("operation") or None, outcome, time, _evidence(hop, names)]


def _evidence(hop: Hop, names: Names) -> str:
    if hop.faults or hop.is_proved:
        return "FALSE" if hop.faults else "proved"
    heard = [each for each in hop.sends + hop.receives if not hop.is_signed or each.text("user") == hop.user]
    word = "word of " + " and ".join(dict.fromkeys(names(each.recorder) for each in heard))
    if hop.is_signed:
        return f"call proved; user on the {word}"
    return f"call signed; answer on the {word}" if hop.is_call_signed else word


def _notes(hop: Hop) -> Iterator[str]:
    """Yields what a reader should know of a call, and is no fault."""
    sent = hop.chain.user if hop.chain else first_text(hop.sends, "user")
    if sent and hop.receives and sent != (taken := first_text(hop.receives, "user")):
        how = "carried a chain for" if hop.chain else "was made, and passed on no chain, for"
        did = "refused it" if hop.receives[0].is_turned_away else f"took it as for {taken or 'no user'}"
        yield f"it {how} {sent}, and {hop.callee} {did}"
    for signer in [] if hop.faults else hop.unchecked:
        yield f"a signature of {signer} went unchecked, since no export, --key or --resolve gave its key"
    yield from hop.doubts
    if hop.replays:
        yield f"{hop.callee} refused {counted(hop.replays, 'replay')} of it"
