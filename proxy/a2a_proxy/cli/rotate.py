"""`a2a-proxy rotate`"""

from typing import Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption

AgentOption = Annotated[
    str, typer.Option(metavar="NAME", help="The agent whose key to rotate, if there are several.")
]


def command(config: ConfigOption = DEFAULT_CONFIG, agent: AgentOption = "") -> None:
    """Take the next step in rotating a did:web's key.

    The steps are publish, switch and retire.
    """
    from a2a_proxy.cli.rotation.steps import take_next

    typer.echo(take_next(config, agent.strip()))
