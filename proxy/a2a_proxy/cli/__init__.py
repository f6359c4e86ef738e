"""One file a command. Each imports what is slow inside its function, so that `--help` is quick."""


def main() -> None:
    """Exits with 0 on success, 1 for a refusal or a failed check, and 2 for bad usage or config."""
    try:
        from a2a_proxy.cli.app import run

        run()
    except KeyboardInterrupt:  # during the imports; typer handles it, and a closed pipe, after them
        raise SystemExit(130) from None
