"""Imports a module on its first use, so that a feature that is off takes no memory and no time to start.

The type checker and import-linter still see the real import:

    if TYPE_CHECKING:
        from a2a_proxy.pipeline import translation
    else:
        translation = LazyModule("a2a_proxy.pipeline.translation")

`server.features` imports what a config turns on ahead of its calls.
"""

from importlib import import_module
from typing import Any


class LazyModule:
    """Unlike importlib's LazyLoader, it is safe among threads, and adds nothing to `sys.modules`."""

    __slots__ = ("__dict__", "__name")

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        module = import_module(self.__name)
        self.__dict__ = vars(module)  # Later lookups find the module's names at once.
        return getattr(module, attribute)
