"""The commands, in the order in which `--help` lists them."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from a2a_proxy import __version__
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.config.errors import ConfigError
from a2a_proxy.wire.refusal import Refusal

# Modules of this package. Each has a function `command`, or a typer `app` with subcommands.
COMMANDS = [
    "demo",
    "init",
    "check",
    "serve",
    "peer",
    "send",
    "discover",
    "keygen",
    "rotate",
    "apikey",
    "delegate",
    "explain",
    "block",
    "unblock",
    "schema",
    "receipts",
]

# Plain help: rich takes longer to import than all the rest.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"a2a-proxy {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", is_eager=True, callback=_print_version)
    ] = False,
) -> None:
    """Identity, trust policy and an audit trail for unmodified A2A agents."""


for _name in COMMANDS:
    _module = import_module(f"a2a_proxy.cli.{_name}")
    if hasattr(_module, "command"):
        app.command(_name)(_module.command)
    else:
        app.add_typer(_module.app, name=_name)


def run() -> None:
    try:
        app(prog_name="a2a-proxy")
    except (ArchiveError, ConfigError, Refusal) as error:
        typer.echo(error, err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
