"""The options and helpers that all commands share."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from a2a_proxy.cli.loading import DEFAULT_CONFIG as DEFAULT_CONFIG
from a2a_proxy.cli.loading import checked
from a2a_proxy.config.errors import ConfigError

if TYPE_CHECKING:
    from a2a_proxy.config.loader import Loaded

ConfigOption = Annotated[Path, typer.Option("-c", "--config", metavar="FILE", help="The config file.")]


def config_option(path: Path) -> str:
    """Returns what a suggested command needs in order to find this config."""
    return "" if path == DEFAULT_CONFIG else f" -c {shlex.quote(str(path))}"


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(code)


def loaded(path: Path) -> "Loaded":
    try:
        return checked(path)
    except ConfigError as error:
        fail(str(error), 2)


def create(path: Path, text: str, mode: int = 0o666) -> None:
    """Writes a new file, and never over an old one."""
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
    except FileExistsError:
        fail(f"{path} already exists, and was left as it is.", 2)
    except OSError as error:
        fail(f"{path} cannot be written: {error.strerror}", 2)
