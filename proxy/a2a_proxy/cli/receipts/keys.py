"""The options that the verifying commands share: which files to read, and the keys of did:webs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, loaded
from a2a_proxy.cli.options import blame
from a2a_proxy.wire.refusal import Refusal, quoted

if TYPE_CHECKING:
    from a2a_proxy.config.models import Config
    from a2a_proxy.crypto.keys import Key
    from a2a_proxy.receipts.known_keys import KnownKeys
    from a2a_proxy.receipts.lines import Signer

MAX_DOCUMENT = 1 << 20

Keys = Annotated[
    list[str] | None,
    typer.Option(
        "--key",
        metavar="KEY",
        help="A did:web's key, as DID#KEY or a saved DID document. Repeat it for each.",
    ),
]
Resolve = Annotated[bool, typer.Option("--resolve", help="Fetch the DID documents of did:webs that signed.")]
KeyFiles = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A key that decrypts an archive's bodies. Repeat it for each."),
]
Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Exports, segments, or archives' folders or URLs, to read in place of the store.",
    ),
]
OptionalConfig = Annotated[
    Path | None, typer.Option("-c", "--config", metavar="FILE", help="The config file.")
]


def config_for(files: Sequence[str] | None, path: Path | None) -> "Config | None":
    """Returns the config that -c names. The default one is read only if there is no FILE."""
    return loaded(path or DEFAULT_CONFIG).config if path or not files else None


def known_keys(
    typed: list[str] | None, signers: Sequence[str], resolve: bool, config: "Config | None"
) -> "KnownKeys":
    """`signers` are from `parse_signers`. With no config, only public addresses are resolved."""
    from a2a_proxy.receipts.known_keys import KnownKeys

    given = []
    for name in signers:
        with suppress(ValueError):  # It names no key, or a mistyped one, which no signer will match.
            given.append(_spelled(name))
    with blame("--key"):
        for text in map(str.strip, typed or ()):
            given += [_spelled(text)] if text.lower().startswith("did:") else _in_document(Path(text))
    return KnownKeys(given, partial(_look_up, config) if resolve else None)


def decryption_keys(key_files: Sequence[Path], config: "Config | None") -> list["Key"]:
    from a2a_proxy.config.files import read_secret
    from a2a_proxy.crypto.keys import Key

    with blame("--key-file"):
        given = [Key.parse(read_secret(path).text) for path in key_files]
    return [*given, *(config.archive.decryption_keys if config and config.archive else ())]


def _spelled(text: str) -> "Signer":
    from a2a_proxy.crypto import did
    from a2a_proxy.receipts.lines import Signer

    name, _, key = text.partition("#")
    if name.startswith("did:key:"):
        raise ValueError("a did:key holds its key, so its signatures are always checked")
    try:
        did.web_url(name)
        did.key_of(f"did:key:{key}")
    except ValueError as error:
        cause = error if key else "without a key"
        raise ValueError(f"expected did:web:HOST#z6Mk..., and {quoted(text)} is {cause}") from None
    return Signer(name, key)


def _in_document(path: Path) -> Iterator["Signer"]:
    import json

    from a2a_proxy.crypto import did

    try:
        with path.open("rb") as file:
            document = json.loads(file.read(MAX_DOCUMENT))
    except OSError as error:
        expected = "expected did:web:HOST#z6Mk... or a DID document"
        raise ValueError(f"{expected}, and {quoted(str(path))} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is not JSON, so it is no DID document") from None
    name = document.get("id") if isinstance(document, dict) else None
    if not (isinstance(name, str) and name.startswith("did:web:")):
        raise ValueError(f"{path} is no DID document of a did:web")
    if not (keys := did.document_keys(name, document)):
        raise ValueError(f"{path} has no Ed25519 key for authentication")
    return (_spelled(f"{name}#{did.multibase(key)}") for key in keys)


def _look_up(config: "Config | None", dids: Sequence[str]) -> dict[str, Sequence[bytes] | str]:
    """It has a thread and an event loop of its own, so that it can be called with or without one."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from a2a_proxy.config.models import Network, Registry
    from a2a_proxy.directory.client import Client
    from a2a_proxy.directory.dids import Resolver

    network, registry = (config.network, config.registry) if config else (Network(), Registry())

    async def of_one(resolver: Resolver, did: str) -> Sequence[bytes] | str:
        try:
            return await resolver.keys(did)
        except Refusal as refusal:
            return refusal.advice.replace(did, "it", 1)

    async def of_all() -> dict[str, Sequence[bytes] | str]:
        client = Client(network, registry.timeout)
        try:
            found = await asyncio.gather(*map(partial(of_one, Resolver(client, registry)), dids))
        finally:
            await client.close()
        return dict(zip(dids, found, strict=True))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, of_all()).result()
