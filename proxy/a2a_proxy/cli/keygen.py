"""`a2a-proxy keygen`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from a2a_proxy.cli.common import create


def command(file: Annotated[Path, typer.Argument(help="Where to write the key. Must not exist.")]) -> None:
    """Write a new key and print its DID."""
    typer.echo(write_key(file))


def write_key(file: Path) -> str:
    """Returns the key's DID."""
    from a2a_proxy.crypto.keys import Key

    seed = os.urandom(32)
    create(file, seed.hex() + "\n", 0o600)
    return Key(seed).did
