"""`a2a-proxy init`"""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, config_option, create, fail, loaded
from a2a_proxy.cli.keygen import write_key
from a2a_proxy.cli.options import blame, web_address

if TYPE_CHECKING:
    from a2a_proxy.config.public_place import PublicPlace
    from a2a_proxy.config.starter import ListenerPlan

REGISTRY = "registry.yaml"
LOOPBACK = ["127.0.0.0/8", "::1"]


def _file_option(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def command(
    agent_url: Annotated[
        str, typer.Argument(help="Where your agent runs, such as http://127.0.0.1:9000, or its card's URL.")
    ],
    config: ConfigOption = DEFAULT_CONFIG,
    bearer_file: Annotated[
        Path | None, _file_option("A file with the bearer token that the agent requires.")
    ] = None,
    api_key_file: Annotated[
        Path | None, _file_option("A file with the API key that the agent requires.")
    ] = None,
    api_key_header: Annotated[
        str, typer.Option(metavar="NAME", help="The header in which to send that API key.")
    ] = "X-API-Key",
    ca_file: Annotated[Path | None, _file_option("Certificate authorities to trust, as PEM.")] = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The URL for partners. The agent gets a did:web, and admits only registered callers.",
        ),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="With --public-url: the address to listen on.")
    ] = None,
    tls_cert_file: Annotated[
        Path | None, _file_option("With --public-url: the TLS certificate, as PEM.")
    ] = None,
    tls_key_file: Annotated[Path | None, _file_option("That certificate's key, as PEM.")] = None,
) -> None:
    """Write and test a config, key and registry for a running agent.

    All three go in one folder, and no file is overwritten. The test asks the agent, through the proxy, for
    a task that does not exist. If that fails, the files stay and a warning says why.
    """
    import asyncio

    from a2a_proxy.cli import init_card, init_listeners
    from a2a_proxy.cli.calling import trial
    from a2a_proxy.config import starter
    from a2a_proxy.wire import cards
    from a2a_proxy.wire.traffic import Binding

    registry = config.parent / REGISTRY
    if config.name == REGISTRY:
        fail(f"{REGISTRY} is the registry's name; give the config another.", 2)
    if bearer_file and api_key_file:
        fail("Give --bearer-file or --api-key-file, not both.", 2)
    if public_url is None and (listen or tls_cert_file or tls_key_file):
        fail("--listen, --tls-cert-file and --tls-key-file need --public-url.", 2)
    public = None if public_url is None else init_listeners.public_place(public_url)
    tls = _tls(public, tls_cert_file, tls_key_file, config)
    inbound = init_listeners.inbound_address(public, listen, bool(tls))
    _must_be_new(config, registry)
    credentials: dict[str, Any] = {"bearer_file": _path_in_config(bearer_file, config)} if bearer_file else {}
    if api_key_file:
        credentials["api_key"] = {"file": _path_in_config(api_key_file, config), "name": api_key_header}
    network: dict[str, Any] = {"ca_file": _path_in_config(ca_file, config)} if ca_file else {}
    url = web_address(agent_url, "AGENT_URL", "http")
    card, url, card_url, _, findings = init_card.find(url, credentials, network, config.parent)
    if cards.proof_did(card) is not None:
        fail(f"The agent at {url} is already behind an a2a-proxy. Give the URL of the agent itself.")
    interfaces = cards.interfaces(card)
    if needs_grpc := all(interface.binding is Binding.GRPC for interface in interfaces):
        findings = [finding for finding in findings if finding.key != "inbound.grpc_listen"]
        if not find_spec("grpc"):
            fail(
                "The agent speaks only gRPC, and inbound.grpc_listen needs the `grpc` extra: "
                "pip install 'a2a-trust-proxy[grpc]'. With the `translate` extra, any client can call it."
            )

    key = config.parent / f"{starter.agent_name(card)}.key"
    _must_be_new(key)
    listeners = init_listeners.plan(
        public, inbound, tls, needs_grpc, [url, *(each.url for each in interfaces)]
    )
    if public and public.address.loopback:  # Its partners' did:webs are on this machine too.
        network["allow"] = LOOPBACK
    more = {name: value for name, value in (("card_url", card_url), ("credentials", credentials)) if value}
    with suppress(OSError):  # Writing the key then says what is wrong.
        config.parent.mkdir(parents=True, exist_ok=True)
    did = write_key(key)
    did = public.did if public else did
    create(registry, starter.registry(card, did, listeners.url))
    create(config, starter.config(card, url, listeners, REGISTRY, more, network))
    typer.echo(f"Wrote {config}, {registry} and {key}. Keep the key secret.")
    for finding in findings:
        typer.echo(f"warning: {finding.text}" + (finding.key and f" See `{finding.key}`."), err=True)
    if len(versions := {interface.version for interface in interfaces}) == 1:
        typer.echo(
            f"Its card lists only A2A {versions.pop()}. For clients of the other version, "
            "add `translate: true` to the agent."
        )

    result = asyncio.run(trial.call(loaded(config)))
    option = config_option(config)
    if not result.works:
        typer.echo(f"warning: {result.text}", err=True)
        return
    typer.echo(
        f"{result.text}\n\n"
        f"Start the proxy, which serves the agent at {listeners.url}:\n"
        f"  a2a-proxy serve{option}\n"
    )
    if public:
        _explain_partners(public, listeners, option)
    if needs_grpc:
        base = f"http://127.0.0.1:{listeners.ports[0]}/did/{did}"
        typer.echo(
            "The agent speaks only gRPC, so the config has inbound.grpc_listen and outbound.grpc_listen.\n"
            f"Call it with a gRPC client whose base URL is {base}/\n"
            "For clients on HTTP, add `translate: true` to the agent."
        )
    elif not public:
        typer.echo(
            f"Then call the agent through it, from another terminal:\n  a2a-proxy send{option} {did} hello"
        )


def _explain_partners(public: "PublicPlace", listeners: "ListenerPlan", option: str) -> None:
    if public.origin.scheme == "https" and not listeners.tls:
        typer.echo(
            f"It takes plain HTTP at {listeners.inbound}. Have the server that ends TLS for {public.origin} "
            "pass requests there, with their paths unchanged.\n"
        )
    if listeners.ports[2:] and not public.address.loopback:
        typer.echo("For gRPC from other machines, set inbound.grpc_listen and grpc_public_address.\n")
    typer.echo(
        "It admits only registered callers. Give your partner the URL, and by another channel the DID:\n"
        f"  {public.did}\n\n"
        "Once the partner's proxy runs too, each side registers the other:\n"
        f"  a2a-proxy peer add{option} PARTNER_URL\n\n"
        f"Your agent then calls it at http://127.0.0.1:{listeners.ports[0]}/did/PARTNER_DID/"
    )


def _must_be_new(*paths: Path) -> None:
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        exists = "exists" if len(taken) == 1 else "exist"
        fail(f"{' and '.join(taken)} already {exists}, so nothing was written. Use another folder.", 2)


def _path_in_config(file: Path, config: Path) -> str:
    """Returns the name by which the config finds a file."""
    path, folder = file.absolute(), config.absolute().parent
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _tls(public: "PublicPlace | None", cert: Path | None, key: Path | None, config: Path) -> dict[str, str]:
    from a2a_proxy.config.files import check_certificate

    if not public or not (cert or key):
        return {}
    if not (cert and key and public.origin.scheme == "https"):
        fail(
            "Give both --tls-cert-file and --tls-key-file, with a --public-url that starts with https://.", 2
        )
    with blame("--tls-cert-file"):
        check_certificate(cert, key)
    return {"cert_file": _path_in_config(cert, config), "key_file": _path_in_config(key, config)}
