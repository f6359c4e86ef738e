"""What a trace reads. A store is read as its own export, so that one verifier checks both."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO, NamedTuple

from a2a_proxy.config.models import Config
from a2a_proxy.receipts.export import export
from a2a_proxy.receipts.lines import Checkpoint, Signer
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.store.base import Chain, Store
from a2a_proxy.store.connect import open_store


class Export(NamedTuple):
    open: Callable[[], AbstractContextManager[BinaryIO]]  # Each call starts at the first line.
    signers: Sequence[str]  # No other is accepted, if there are any.


class BrokenStore(Exception):
    """The store's receipts do not verify."""


@contextmanager
def of_store(config: Config) -> Iterator[Export]:
    """Yields the store as it is now. The export is made while it is read, and is never held whole."""
    own = [agent.identity for agent in config.agents.values()]

    async def connect() -> Store:
        return open_store(config.store, config.store_prefix)

    @contextmanager
    def open_export() -> Iterator[BinaryIO]:
        try:
            yield io.BufferedReader(_Lines(export(store, chains, own, config.retention), runner))
        except Broken as broken:
            raise BrokenStore(f"in the store, {broken.cause}") from None

    with asyncio.Runner() as runner:
        store = runner.run(connect())
        try:
            chains = runner.run(store.chains())
            # Agents and keys that the config no longer has may have signed, too.
            yield Export(open_export, list({str(each) for each in (*map(Signer.of, own), *_signers(chains))}))
        finally:
            runner.run(store.close())


def _signers(chains: list[Chain]) -> Iterator[Signer]:
    for chain in chains:
        try:
            yield Checkpoint.verified(chain.checkpoint.decode(errors="replace")).signer
        except ValueError as error:
            raise BrokenStore(f"in the store, the checkpoint of chain {chain.id} is false: {error}") from None


class _Lines(io.RawIOBase):
    """A file whose lines come from a coroutine."""

    def __init__(self, lines: AsyncIterator[bytes], runner: asyncio.Runner) -> None:
        self._lines, self._runner = lines, runner
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._ready.readinto(buffer)):
            self._ready = io.BytesIO(self._runner.run(self._more()))
            size = self._ready.readinto(buffer)
        return size

    async def _more(self) -> bytearray:
        text = bytearray()
        while len(text) < 1 << 20 and (line := await anext(self._lines, None)) is not None:
            text += line + b"\n"
        return text
