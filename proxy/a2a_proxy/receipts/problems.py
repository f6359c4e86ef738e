"""Collects the problems that a verification finds."""

from typing import NamedTuple

MAX_PROBLEMS = 1000


class Problem(NamedTuple):
    file: str  # It is a name in the archive, a FILE, or the store.
    line: int  # It is 0 if the problem is of no one line.
    cause: str

    def __str__(self) -> str:
        where = ", ".join(filter(None, (self.file, f"line {self.line}" if self.line else "")))
        return f"{where}: {self.cause}"


class ProblemList:
    """Keeps the first few, and counts all."""

    def __init__(self) -> None:
        self.kept: list[Problem] = []
        self.count = 0

    def add(self, file: str, cause: str, line: int = 0) -> None:
        self.count += 1
        if self.count <= MAX_PROBLEMS:
            self.kept.append(Problem(file, line, cause))
