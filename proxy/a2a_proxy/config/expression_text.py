"""Finds the structure of a CEL expression from its text, since the library gives no syntax tree."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MACRO = r"\.(?:all|exists|exists_one|filter|map)\("
LITERAL = r'"(\d+)"'  # In `Code.text`, this stands for the string of that number.
VARIABLE = re.compile(
    r"(?<!\w)(?<![\w)\]]\.)(?<!\.\?)(caller|user|peer|agent|operation|skill|message|headers|request)\b"
    r"(?:\.\??(\w+)\b(?!\())?"
)

_QUOTES = ('"""', "'''", '"', "'")
_STRING = "|".join([*(f"[rR]{q}.*?{q}" for q in _QUOTES), *(rf"{q}(?:\\.|[^\\])*?{q}" for q in _QUOTES)])
_STRING_OR_COMMENT = re.compile(rf"({_STRING}|`[^`]*`)|//[^\n]*", re.DOTALL)
_MATCHES_AS_FUNCTION = re.compile(r"(?<![\w.])matches\(")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Code(NamedTuple):
    text: str  # It has no comments, no spaces around dots and brackets, and numbers in place of strings.
    literals: Sequence[str]  # These are the strings as they were written, with their quotes.

    @classmethod
    def of(cls, source: str) -> "Code":
        """Takes an expression that compiles. `matches(a, b)` becomes `(a).matches(b)`."""
        literals: list[str] = []

        def numbered(found: re.Match[str]) -> str:
            literals.extend(filter(None, [found[1]]))
            return f'"{len(literals) - 1}"' if found[1] else ""

        text = re.sub(r"\s*([.(\[])\s*", r"\1", _STRING_OR_COMMENT.sub(numbered, source))
        while found := _MATCHES_AS_FUNCTION.search(text):
            subject = arguments(text, found.end())[0]
            rest = text[found.end() + len(subject) + 1 :].lstrip()
            text = f"{text[: found.start()]}({subject}).matches({rest}"
        return cls(text, literals)

    def string(self, number: int | str) -> str:
        return self.literals[int(number)].lstrip("rR").strip("\"'`")


def calls(opening: str, text: str) -> list[list[str]]:
    """Returns the arguments of each call that starts with this pattern."""
    return [arguments(text, found.end()) for found in re.finditer(opening, text)]


def arguments(text: str, start: int) -> list[str]:
    """Splits what stands between an opening bracket, which ends at `start`, and its partner."""
    found, depth = [""], 0
    for character in text[start:]:
        if (depth := depth + _DEPTH.get(character, 0)) < 0:
            break
        if character == "," and not depth:
            found.append("")
        else:
            found[-1] += character
    return found
