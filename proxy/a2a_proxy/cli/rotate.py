"""`a2a-proxy rotate`"""

from typing import Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption

AgentOption = Annotated[
    str, typer.Option(metavar="NAME", help="Whose key. Needed if there are several agents.")
]


def command(config: ConfigOption = DEFAULT_CONFIG, agent: AgentOption = "") -> None:
    """Take a did:web's key through the next step of a rotation: publish, switch or retire."""
    from a2a_proxy.cli.rotation.steps import take_next

    typer.echo(take_next(config, agent.strip()))
