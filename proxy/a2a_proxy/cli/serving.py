"""The implementation of `serve`. It does not import typer, which would stay in the proxy's memory."""

import gc
import sys
from pathlib import Path

from a2a_proxy.cli.loading import checked
from a2a_proxy.config.errors import WordedError


def run_proxy(config: Path) -> None:
    """Exits with 2 if the proxy cannot start."""
    gc.set_threshold(2000, 10**6)  # Nearly all that imports make stays, so only new objects are collected.
    try:
        loaded = checked(config)
        from a2a_proxy.server import default_tls

        default_tls.import_aiohttp()
        from a2a_proxy.server import process

        process.run(loaded)
    except WordedError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
