"""The commands, one in each file. Each imports slow modules inside its function, so `--help` is quick."""

import sys
from pathlib import Path

from a2a_proxy.cli.loading import DEFAULT_CONFIG
from a2a_proxy.cli.serving import run_proxy


def main() -> None:
    """Exits with 0 on success, 1 for a refusal or a failed check, and 2 for bad usage or config."""
    try:
        match sys.argv[1:]:  # The usual ways to start a proxy need no parser. Any other goes to typer.
            case ["serve"]:
                run_proxy(DEFAULT_CONFIG)
            case ["serve", "-c" | "--config", config]:
                run_proxy(Path(config))
            case _:
                from a2a_proxy.cli.app import run

                run()
    except KeyboardInterrupt:  # during the imports; typer handles it, and a closed pipe, after them
        raise SystemExit(130) from None
