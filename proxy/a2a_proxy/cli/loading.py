"""Reads the config that a command names."""

from pathlib import Path
from typing import TYPE_CHECKING

from a2a_proxy.config.errors import ConfigError, Fault

if TYPE_CHECKING:
    from a2a_proxy.config.loader import Loaded

DEFAULT_CONFIG = Path("a2a-proxy.yaml")


def checked(path: Path) -> "Loaded":
    """Raises ConfigError."""
    from a2a_proxy.config.loader import load

    if path == DEFAULT_CONFIG and not path.exists():
        raise ConfigError(
            f"There is no {path} here. Name a config with -c, or write one with `a2a-proxy init AGENT_URL`."
        )
    result = load(path)
    _check_store(result)
    return result


def _check_store(result: "Loaded") -> None:
    """The config knows a Redis URL's scheme, and only the store knows the rest."""
    if result.config.store.startswith("redis"):
        from a2a_proxy.store.redis.url import parse

        try:
            parse(result.config.store)
        except ValueError as error:
            raise result.document.error([Fault(("store",), str(error))]) from None
