"""`a2a-proxy schema`"""

import json
from typing import Annotated

import typer


def command(
    registry: Annotated[
        bool, typer.Option("--registry", help="Print the registry file's schema instead.")
    ] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from a2a_proxy.config.models import Config
    from a2a_proxy.config.registry_file import RegistryFile
    from a2a_proxy.config.schema import json_schema

    typer.echo(json.dumps(json_schema(RegistryFile if registry else Config), indent=2))
