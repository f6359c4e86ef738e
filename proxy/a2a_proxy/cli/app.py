"""The commands, in the order in which `--help` lists them."""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from a2a_proxy import __version__
from a2a_proxy.config.errors import ConfigError, WordedError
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


class _Commands(TyperGroup):
    """Imports only the command that is run. Help, and the advice for an unknown name, need them all."""

    def list_commands(self, ctx: Any) -> list[str]:
        self._load(COMMANDS)
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        self._load([cmd_name] if cmd_name in COMMANDS else COMMANDS)
        return super().get_command(ctx, cmd_name)

    def _load(self, names: list[str]) -> None:
        loaded = typer.Typer(rich_markup_mode=None)
        for name in (name for name in names if name not in self.commands):
            module = import_module(f"a2a_proxy.cli.{name}")
            if hasattr(module, "command"):
                loaded.command(name)(module.command)
            else:
                loaded.add_typer(module.app, name=name)
        self.commands.update(typer.main.get_group(loaded).commands)


# Plain help: rich takes longer to import than all the rest.
app = typer.Typer(
    cls=_Commands,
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


def run() -> None:
    try:
        app(prog_name="a2a-proxy")
    except (WordedError, Refusal) as error:
        typer.echo(error, err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
