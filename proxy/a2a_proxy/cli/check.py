"""`a2a-proxy check`"""

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.config.errors import ConfigError


def command(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Validate the config and the files that it names.

    Also warns of settings that are unsafe or can never match. Connects to nothing.
    """
    from a2a_proxy.config.advice import warnings
    from a2a_proxy.config.registry_file import load_registry

    checked = loaded(config)
    registry, inbound = checked.config.registry.file, checked.config.inbound
    try:
        entries = load_registry(registry) if registry else ()
    except ConfigError as error:
        fail(str(error), 2)
    for warning in warnings(checked):
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"{config} is valid.")
    for name, agent in checked.config.agents.items():
        route = f" at {agent.host or inbound.public_url}{agent.path}/" if inbound and agent.served else ""
        typer.echo(f"  {name}: {agent.did}{route}")
        if agent.has_replicas:
            found = f"the addresses of {agent.urls[0]}" if agent.is_found_by_dns else ", ".join(agent.urls)
            moves = "may move between them" if agent.shared_task_store else "stays with one"
            typer.echo(f"    Its replicas are {found}. A conversation {moves}")
    if page := checked.config.consent_url:
        typer.echo(f"  The consent page is at {page}, and its redirect URI is {page}callback")
    if archive := checked.config.archive:
        typer.echo(f"  The archive is {archive.url}")
        if any(agent.record == "bodies" for agent in checked.config.agents.values()):
            kept = f"for {_time(archive.retention)}" if archive.retention else "for ever"
            typer.echo(f"    It keeps bodies {'encrypted' if archive.key_file else 'unencrypted'}, {kept}")
    if registry:
        agents = sum(entry.did.startswith("did:") for entry in entries)
        others = (
            f" and {_count(len(entries) - agents, 'caller')} with no DID" if agents < len(entries) else ""
        )
        typer.echo(f"  {registry.name} lists {_count(agents, 'agent')}{others}")


def _time(seconds: float) -> str:
    """Spells the unit out, since `3m` may have been meant as months."""
    for unit, length in ("day", 86_400), ("hour", 3600), ("minute", 60):
        if seconds % length == 0:
            return _count(int(seconds // length), unit)
    return f"{seconds:g} seconds"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
