"""`a2a-proxy init`"""

import os
import re
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, config_option, create, fail, loaded
from a2a_proxy.cli.keygen import write_key
from a2a_proxy.cli.options import blame, web_address
from a2a_proxy.config.errors import printable

if TYPE_CHECKING:
    from a2a_proxy.config.public_place import PublicPlace
    from a2a_proxy.config.starter import ListenerPlan
    from a2a_proxy.config.values import Address
    from a2a_proxy.directory.card_review import CardReview
    from a2a_proxy.directory.client import FetchError

REGISTRY = "registry.yaml"
PORTS = (8080, 8081, 9090)  # inbound, outbound and admin
GRPC_PORTS = (8443, 8444)  # inbound and outbound
LOOPBACK = ["127.0.0.0/8", "::1"]


def _file_option(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def command(
    agent_url: Annotated[
        str, typer.Argument(help="Where your agent runs, such as http://127.0.0.1:9000, or its card's URL.")
    ],
    config: ConfigOption = DEFAULT_CONFIG,
    bearer_file: Annotated[Path | None, _file_option("Holds a bearer token that the agent asks for.")] = None,
    api_key_file: Annotated[Path | None, _file_option("Holds an API key that the agent asks for.")] = None,
    api_key_header: Annotated[
        str, typer.Option(metavar="NAME", help="The header for that key.")
    ] = "X-API-Key",
    ca_file: Annotated[Path | None, _file_option("Certificate authorities to trust, as PEM.")] = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Where partners reach it. Gives it a did:web, and admits only registered callers.",
        ),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="With --public-url: where the proxy takes calls.")
    ] = None,
    tls_cert_file: Annotated[Path | None, _file_option("With --public-url: its certificate, as PEM.")] = None,
    tls_key_file: Annotated[Path | None, _file_option("That certificate's key, as PEM.")] = None,
) -> None:
    """Write a config, key and registry for a running agent, and try them.

    They go beside the config file. No file is overwritten. The trial asks the agent, through the proxy, for
    a task that does not exist. If that fails, the files stay and a warning says why.
    """
    import asyncio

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
    public = None if public_url is None else _public(public_url)
    tls = _tls(public, tls_cert_file, tls_key_file, config)
    inbound = _listen(public, listen, bool(tls))
    _must_be_new(config, registry)
    credentials: dict[str, Any] = {"bearer_file": _named(bearer_file, config)} if bearer_file else {}
    if api_key_file:
        credentials["api_key"] = {"file": _named(api_key_file, config), "name": api_key_header}
    network: dict[str, Any] = {"ca_file": _named(ca_file, config)} if ca_file else {}
    url = web_address(agent_url, "AGENT_URL", "http")
    card, url, card_url, _, findings = _review(url, credentials, network, config.parent)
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
    listeners = _listeners(public, inbound, tls, needs_grpc, [url, *(each.url for each in interfaces)])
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


def _named(file: Path, config: Path) -> str:
    """Returns the name by which the config finds a file."""
    path, folder = file.absolute(), config.absolute().parent
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _public(text: str) -> "PublicPlace":
    from a2a_proxy.config.public_place import PublicPlace

    with blame("--public-url"):
        return PublicPlace.parse(web_address(text, "--public-url", "https"))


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
    return {"cert_file": _named(cert, config), "key_file": _named(key, config)}


def _listen(public: "PublicPlace | None", text: str | None, has_tls: bool) -> "Address | None":
    """Returns the inbound listener's address, or None if any port will do."""
    from a2a_proxy.config import parse

    with blame("--listen"):
        address = parse.address(text.strip()) if text else public.listen(has_tls) if public else None
    if address and not _is_free(address.port):
        fail(f"Port {address.port} is in use. Give another in {'--listen' if text else '--public-url'}.", 2)
    return address


def _listeners(
    public: "PublicPlace | None",
    inbound: "Address | None",
    tls: dict[str, str],
    needs_grpc: bool,
    agent_urls: list[str],
) -> "ListenerPlan":
    """A public URL on loopback means that there are other proxies here, which may not be running yet."""
    from a2a_proxy.config.starter import ListenerPlan
    from a2a_proxy.config.values import Address

    usual = public.spare_ports() if public and public.address.loopback else PORTS + GRPC_PORTS
    taken = {int(port) for url in agent_urls for port in re.findall(r":([0-9]{1,5})(?:/|$)", url)}
    taken |= {each.port for each in (inbound, public and public.address) if each}
    ports = _free_ports(usual[1 if inbound else 0 : 5 if needs_grpc else 3], taken)
    return ListenerPlan(inbound or Address("127.0.0.1", ports.pop(0)), ports, public, tls)


def _review(url: str, credentials: dict[str, Any], network: dict[str, str], folder: Path) -> "CardReview":
    """Looks for the card with these two sections of the config that is to be in `folder`."""
    import asyncio

    from pydantic import ValidationError

    from a2a_proxy.config.files import Folder
    from a2a_proxy.config.models import Credential, Network
    from a2a_proxy.directory.card_finder import NoCard
    from a2a_proxy.directory.card_review import review
    from a2a_proxy.wire.refusal import Refusal

    files = Folder(folder.absolute())
    try:
        credential = Credential.model_validate(credentials, context=files) if credentials else None
        settings = Network.model_validate(network, context=files)
    except ValidationError as error:
        fault = error.errors()[0]
        fail(f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}", 2)
    try:
        return asyncio.run(review(url, credential, settings))
    except NoCard as none:
        tried = [f"  {place.with_query(None)}: {printable(str(miss))}" for place, miss in none.misses]
        remedy = _remedy([miss for _, miss in none.misses], bool(credentials))
        fail("\n".join(["Found no agent card that the proxy can use:", *tried, remedy]))
    except Refusal as refusal:
        fail(f"The card cannot be read: {printable(refusal.advice)}. Give the URL that it is redirected to.")


def _remedy(misses: list["FetchError"], has_credential: bool) -> str:
    """Says what to do, in the terms of this command, for there is no config yet."""
    statuses, said = {miss.status for miss in misses}, " ".join(map(str, misses))
    if statuses & {401, 403}:
        if has_credential:
            return "The agent refused the credential, which would be its `credentials` in the config."
        return (
            "The card is locked. Give --bearer-file or --api-key-file, which set the agent's `credentials`."
        )
    if "network.ca_file" in said:
        return "Give --ca-file, which sets `network.ca_file`."
    if any(not 0 < status < 500 for status in statuses):
        return "Is the agent running? If its card is elsewhere, give the card's URL."
    if 200 in statuses:
        advice = "Correct the card. If it is elsewhere, give its URL, which becomes the agent's `card_url`."
    else:
        advice = "Give the URL of the card itself, which becomes the agent's `card_url`."
    return (
        f"{advice}\nA service that is not A2A has no card. Make its key with `a2a-proxy keygen`, "
        "and write its config by hand, with `protocol: http`."
    )


def _free_ports(usual_ports: tuple[int, ...], taken: set[int]) -> list[int]:
    """The usual ports, or the next ones that neither the agent nor another program has."""
    ports: list[int] = []
    for usual in usual_ports:
        ports.append(next(port for port in count(usual) if port not in {*taken, *ports} and _is_free(port)))
    return ports


def _is_free(port: int) -> bool:
    import errno
    import socket

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True
