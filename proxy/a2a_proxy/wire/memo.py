"""Caches a function's results for the few short strings that nearly every call repeats."""

from collections.abc import Callable
from typing import Any, TypeVar

K = TypeVar("K", bound=str | int)
V = TypeVar("V")

MAX_LENGTH = 256


def memoized(size: int) -> Callable[[Callable[[K], V]], Callable[[K], V]]:
    """Works like `lru_cache` on a function of one argument, but never keeps an argument that is long."""
    return lambda function: _Memo(function, size).__getitem__


class _Memo(dict[Any, Any]):
    def __init__(self, function: Callable[[Any], Any], size: int) -> None:
        self._function = function
        self._size = size

    def __missing__(self, key: str | int) -> Any:
        value = self._function(key)
        if len(str(key)) <= MAX_LENGTH:
            if len(self) >= self._size:
                self.clear()
            self[key] = value
        return value
