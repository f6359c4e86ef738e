"""Estimates an upper bound on a CEL expression's cost, so that a costly one is refused before it runs.

A cost is roughly in characters copied, each of which takes up to 10 ns.
"""

import re
from collections import Counter
from math import prod
from typing import NamedTuple

from a2a_proxy.config.expression_text import LITERAL, MACRO, VARIABLE, Code, calls

MAX_COST = 100_000_000  # A rule that costs this takes about a second.
MAX_ITERATIONS = 10_000  # The library allows this many in one evaluation, and has no setting for it.

_VALUE_COST = 16
_SPLIT_COST = 50  # This is for each character, since each may become an item.
_SEARCH_SPEED = 256  # This many comparisons of characters cost as much as copying one.
# The library compiles a pattern each time that it is used. These are for a plain one, for each repetition
# of a part, for a class of Unicode characters, and for a pattern that the call brings.
_PATTERN_COST, _REPEAT_COST, _UNICODE_COST, _UNKNOWN_PATTERN_COST = 1000, 200, 150_000, 10_000_000

_OVER_A_LIST = re.compile(rf"(?<![\w)\]])\[([^\[\]]*)\]{MACRO}(\w+)")
_OVER_PARTS = re.compile(rf"(?<![\w.?])message\.(?:data|files){MACRO}")
_PASS = re.compile(r"\.(?:lowerAscii|upperAscii|replace|reverse|substring|trim|join|format|split|matches)\(")
_SEARCH = r"\.(?:contains|indexOf|lastIndexOf|matches|replace|split)\("
_PATH = r"\w+(?:\.orValue\([^()]*\)|\.\??\w+|\[[^\[\]]*\])*+"
_ORDERED = re.compile(rf"[<>]=?\s*{_PATH}(?![.(\w])")  # Such a value is not gone through.
_SHORT = ("", "caller.name", "user.name", "peer", "agent", "operation")


class CallSize(NamedTuple):
    """The size of the variables that an expression reads."""

    values: int = 1
    characters: int = 0
    longest: int = 1  # This is of its lists and objects.
    parts: int = 1


class Cost(NamedTuple):
    """How the work of an expression grows with the call."""

    passes: int  # Its functions go through a text this many times.
    items: int  # Its loops over lists that it spells out take this many turns.
    part_loops: int  # This many loops go over the message's parts.
    other_loops: int  # This many go over other lists of the call's.
    rereads: bool  # A turn of one of those may go through the whole call.
    splits: bool  # It may make a list with an item for each character.
    searches: bool  # It looks for one text of the call in another.
    inserts: bool  # It may repeat one text of the call all through another.
    pattern: int  # This is for compiling the patterns, in each turn.

    @classmethod
    def of(cls, code: Code) -> "Cost":
        text = code.text
        lists, part_loops = _OVER_A_LIST.findall(text), len(_OVER_PARTS.findall(text))
        short = {*_SHORT, *(name for items, name in lists if not VARIABLE.search(items))}

        def is_callers(argument: str) -> bool:
            pieces = (each.strip() for each in argument.split("+"))
            return any(each not in short and not re.fullmatch(LITERAL, each) for each in pieces)

        def as_written(argument: str) -> str:
            """An item of a list may be any of the expression's strings, so the costliest stands for it."""
            strings = [code.string(number) for number in range(len(code.literals))]
            pieces = (re.fullmatch(LITERAL, each.strip()) for each in argument.split("+"))
            return "".join(
                code.string(each[1]) if each else max([*strings, ""], key=_compiling) for each in pieces
            )

        patterns = [
            None if is_callers(each) else as_written(each) for each, *_ in calls(r"\.matches\(", text)
        ]
        loops = calls(MACRO, text)
        counts = [items.count(",") + 1 for items, _ in lists]
        is_nested = any(_OVER_A_LIST.search(",".join(body)) for item, *body in loops if item.strip() in short)
        return cls(
            passes=max(1, len(_PASS.findall(text))) + sum(map(_matching, filter(None, patterns))),
            items=prod(counts) if is_nested else max(1, sum(counts)),
            part_loops=part_loops,
            other_loops=len(loops) - len(lists) - part_loops,
            rereads=any(_rereads(item.strip(), ",".join(body)) for item, *body in _of_the_call(loops, lists)),
            splits=".split(" in text,
            searches=any(is_callers(sought) for sought, *_ in calls(_SEARCH, text)),
            inserts=any(is_callers(each[-1]) for each in calls(r"\.(?:join|replace)\(", text)),
            pattern=sum(_UNKNOWN_PATTERN_COST if each is None else _compiling(each) for each in patterns),
        )

    @property
    def is_plain(self) -> bool:
        """Tells whether it takes at most a millisecond or two on any small call."""
        compiles_in_turns = self.pattern and (self.part_loops or self.other_loops)
        if self.rereads or self.splits or self.searches or self.inserts or compiles_in_turns:
            return False
        return self.passes * self.items <= 5 and self.pattern * self.items < _UNICODE_COST

    def on(self, call: CallSize) -> int:
        size = call.characters + _VALUE_COST * call.values
        nested = (
            max(1, call.parts) ** self.part_loops
            * (size if self.splits else call.longest) ** self.other_loops
        )
        in_all = (size if self.splits else call.values) * (self.part_loops + self.other_loops)
        turns = min(MAX_ITERATIONS, max(1, nested if self.rereads else min(nested, in_all)))
        once = size * (self.passes + _SPLIT_COST * self.splits)
        square = size * size // (1 if self.inserts else _SEARCH_SPEED) if self.inserts or self.searches else 0
        return (once * (turns if self.rereads else 1) + self.pattern * turns) * self.items + square


def _of_the_call(loops: list[list[str]], lists: list[tuple[str, str]]) -> list[list[str]]:
    """Leaves out the loops whose item's name is used only over lists that the expression spells out."""
    of_the_call = Counter(item.strip() for item, *_ in loops) - Counter(name for _, name in lists)
    return [loop for loop in loops if loop[0].strip() in of_the_call]


def _rereads(item: str, body: str) -> bool:
    """Tells whether a loop's body reads more than its own item: the call, or an outer loop's item."""
    body = _ORDERED.sub("", body)
    inner = _of_the_call(calls(MACRO, body), _OVER_A_LIST.findall(body))
    reads_call = any(root in ("message", "request", "headers") for root, _ in VARIABLE.findall(body))
    return reads_call or any(re.search(rf"(?<![\w.]){item}\b", ",".join(each[1:])) for each in inner)


def _compiling(pattern: str) -> int:
    repeats, classes = _repeats(pattern, r"(?<!\\x)"), len(re.findall(r"\\[pP]", pattern))
    of_classes = _UNICODE_COST * (classes + repeats) if classes else 0
    return _PATTERN_COST + _REPEAT_COST * (repeats + len(pattern)) + of_classes


def _matching(pattern: str) -> int:
    """A counted repeat of nearly any character has the matcher follow that many places at once."""
    return _repeats(pattern, r"(?:(?<!\\)\.|\[\^[^\]]*\]|\\[SWD])")


def _repeats(pattern: str, after: str) -> int:
    return sum(map(int, re.findall(after + r"\{(?:\d*,)?(\d{1,4}),?\}", pattern)))
