"""`a2a-proxy peer`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, config_option, fail, loaded
from a2a_proxy.cli.options import blame, web_address
from a2a_proxy.config.errors import printable

if TYPE_CHECKING:
    from a2a_proxy.config.loader import Loaded

COLUMNS = ("NAME", "TRUST", "STATUS", "DID", "URL", "CAPABILITIES")

app = typer.Typer(help="Add, list and remove the partners in the registry file.", no_args_is_help=True)


@app.command()
def add(
    url: Annotated[
        str | None, typer.Argument(help="The partner's public URL, or its DID if it only makes calls.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    trust: Annotated[
        float | None, typer.Option(metavar="SCORE", help="The partner's trust score, from 0 to 100.")
    ] = None,
    did: Annotated[
        str | None,
        typer.Option(
            "--did", metavar="DID", help="The DID that the partner gave you. Its card then need not prove it."
        ),
    ] = None,
    capability: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A capability to route to it, in place of its card's skills. May be repeated.",
        ),
    ] = None,
) -> None:
    """Verify a partner's signed card, and register it as a caller and a peer.

    Keeps the registry file's comments, and never prompts. A running proxy picks up the new entry.
    """
    from a2a_proxy.cli import registering

    if url and url.strip().startswith("did:"):
        if did is not None:
            fail("These are two DIDs. Give a URL with --did, or one DID alone.", 2)
        url, did = None, url
    if url is None and did is None:
        fail("Give the partner's URL, or the DID of one that only calls.", 2)
    if trust is not None and not 0 <= trust <= 100:
        fail("--trust: expected a number from 0 to 100", 2)
    if capability and url is None:
        fail("--capability needs the partner's URL, since it cannot be called without one.", 2)
    if not all(name.strip() and name.isprintable() for name in capability or ()):
        fail("--capability: expected printable text", 2)
    terms = registering.PartnerTerms(
        did=None if did is None else _did(did.strip(), must_sign=url is None),
        trust=int(trust) if trust is not None and trust.is_integer() else trust,
        capabilities=list(dict.fromkeys(map(str.strip, capability))) if capability else None,
        option=config_option(config),
    )
    address = None if url is None else web_address(url, "URL", "https")
    checked = loaded(config)
    registering.register(checked.config, _registry_file(checked), address, terms)


@app.command("list")
def list_(
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """List the entries of the registry file. Connects to nothing."""
    from a2a_proxy.config.registry_file import load_registry
    from a2a_proxy.receipts.display import Table

    checked = loaded(config)
    records = load_registry(file := _registry_file(checked))
    if as_json:
        for record in records:
            keys = ("did", "name", "url", "card_url", "trust_score", "status", "capabilities")
            typer.echo(json.dumps({key: getattr(record, key) for key in keys}))
        return
    own = {agent.did for agent in checked.config.agents.values()}
    rows = [
        [
            None if each.name == each.did else each.name,
            each.trust_score,
            each.status + (", own" if each.did in own else ""),
            each.did,
            each.url,
            ", ".join(each.capabilities or ()) or None,
        ]
        for each in records
    ]
    for line in Table(COLUMNS).lines(rows):
        typer.echo(line)
    if not records:
        typer.echo(f"{file.name} lists nobody. Add a partner with `a2a-proxy peer add URL`.", err=True)


@app.command()
def remove(
    who: Annotated[str, typer.Argument(help="The entry's DID, URL or name.")],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Remove an entry from the registry file."""
    from a2a_proxy.config.registry_edit import editing_registry

    checked, who = loaded(config), who.strip()
    with editing_registry(file := _registry_file(checked)) as registry:
        found = [entry] if (entry := registry.entry(who)) else registry.at(who) or registry.named(who)
        if not found:
            fail(f"{file.name} has no entry with that DID, URL or name. `a2a-proxy peer list` shows them.")
        if len(found) > 1:
            fail(printable(f"Several entries match. Give one DID: {', '.join(each.did for each in found)}"))
        registry.remove(found[0])
    typer.echo(printable(f"Removed {found[0].did} from {file.name}."))
    for name, agent in checked.config.agents.items():
        if agent.served and not (agent.callers.require_registered or agent.callers.min_trust):
            why = "which has no `callers.require_registered`"
            typer.echo(f"warning: That does not stop it from calling {name}, {why}.", err=True)
    if checked.config.registry.url:
        typer.echo("warning: Any entry that `registry.url` has for it now counts.", err=True)


def _registry_file(checked: "Loaded") -> Path:
    if not (registry := checked.config.registry).file:
        only = "Its HTTP registry is changed at that service. " if registry.url else ""
        fail(
            f"{checked.path.name} names no registry file. {only}To keep partners in a file, "
            "write `agents: []` to registry.yaml, and set `registry.file: registry.yaml`.",
            2,
        )
    return registry.file


def _did(text: str, must_sign: bool) -> str:
    """A DID that is pasted with a character missing would otherwise be registered, and never match."""
    from a2a_proxy.config import parse
    from a2a_proxy.crypto import did

    with blame("DID"):
        if parse.did(text).startswith("did:web:"):
            did.web_url(text)
        elif must_sign and not did.has_keys(text):
            raise ValueError("only a did:key or a did:web can sign a call")
        elif did.has_keys(text):
            (did.key_of if must_sign else did.spelled_keys)(text)
    return text
