"""`a2a-proxy apikey`"""

import secrets
from hashlib import sha256
from typing import Annotated

import typer

from a2a_proxy.cli.common import fail


def command(
    name: Annotated[str, typer.Argument(help="A name for the key. Its caller appears as key:NAME.")],
) -> None:
    """Create an API key, and the config line with its hash."""
    from a2a_proxy.config import parse

    try:
        name = parse.name(name.strip())
    except ValueError as error:
        fail(f"NAME: {error}", 2)
    key = f"a2a_{secrets.token_urlsafe(32)}"
    typer.echo(f"Give this key to {name}. It is stored nowhere, so it cannot be shown again:", err=True)
    typer.echo(key)
    typer.echo("\nPut this line under callers.api_key.keys:", err=True)
    typer.echo(f"{name}: sha256:{sha256(key.encode()).hexdigest()}")
