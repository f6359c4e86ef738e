"""Opens the receipts that a command reads and verifies: the given files, or else the store and archive."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from a2a_proxy.archive import presence, segment_file, verified
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.connect import open_bucket
from a2a_proxy.archive.signers import SignerPolicy
from a2a_proxy.archive.verified import FalseReceipts, Keep, Verified
from a2a_proxy.cli.common import fail
from a2a_proxy.cli.options import blame
from a2a_proxy.cli.receipts.common import reading_export
from a2a_proxy.cli.storage import archive_of
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.files import FILE_URL, Folder
from a2a_proxy.config.models import Config, Network
from a2a_proxy.receipts import verdict, verifier
from a2a_proxy.receipts.display import printable
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.known_keys import KnownKeys, Link
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.reading import Line
from a2a_proxy.store.base import Store
from a2a_proxy.store.connect import open_store

_Reader = Callable[[Sequence[Filter], Keep], None]


class Sources:
    """It is a context manager, whose methods end the command if something does not verify.

    With FILEs, a config adds only its keys and its way to the network.
    """

    def __init__(
        self,
        files: Sequence[str],
        config: Config | None,
        signers: Sequence[str],
        *,
        no_archive: bool = False,
        as_json: bool = False,
    ) -> None:
        self._files, self._config, self._no_archive, self._as_json = files, config, no_archive, as_json
        self.policy = policy_of(config, signers)
        self.archives: list[Bucket] = []
        self.exports: dict[str, verifier.Report] = {}  # by the FILE
        self._runner = asyncio.Runner()
        self.run = self._runner.run  # The archives belong to the event loop that this runs a coroutine on.
        self._readers: list[_Reader] = []

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._stack.enter_context(self._runner)
            if self._config and not self._files:
                self._readers.append(self._own(self._config))
            self._readers += map(self._named, self._files)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def signers(self) -> list[Signer]:
        """Returns those of each export, and those of the other receipts that were wanted."""
        of_exports = (signer for report in self.exports.values() for signer in report.signers)
        return list(dict.fromkeys([*of_exports, *self.policy.seen]))

    @property
    def stated_keys(self) -> dict[str, set[bytes]]:
        """Returns the keys that the config and the signers give as their own, by DID."""
        keys: dict[str, set[bytes]] = {}
        for signer in (*self.signers, *self.policy.own):
            keys.setdefault(signer.did, set()).add(signer.public)
        return keys

    @property
    def links(self) -> list[Link]:
        return [*self.policy.links, *(link for report in self.exports.values() for link in report.links)]

    def matching(self, wanted: Filter) -> list[Verified]:
        """Returns each match once, oldest first. The proofs in them are yet to be checked."""
        found: dict[tuple[Signer, bytes], Verified] = {}

        def keep(each: Verified) -> bool:
            if is_wanted := wanted.matches(each.receipt):
                found.setdefault((each.signer, each.line), each)
            return is_wanted

        self.read([wanted], keep)
        return sorted(
            found.values(), key=lambda each: [each.receipt[name] for name in ("at", "chain", "seq")]
        )

    def read(self, near: Sequence[Filter], keep: Keep) -> None:
        """Shows `keep` at least the receipts that match one of `near`, and some of them more than once."""
        try:
            for reader in self._readers:
                reader(near, keep)
        except FalseReceipts as error:
            fail(printable(f"FAILED: {error}"))

    def check_signers(self, keys: KnownKeys) -> None:
        """A did:web that signed receipts must have done so with one of its known keys."""
        if causes := list(keys.contradictions(self._foreign(), self.policy.named, self.links)):
            fail("\n".join(f"FAILED: {cause}" for cause in causes))

    def notes(self, keys: KnownKeys) -> Iterator[str]:
        """Yields what a reader should know about who signed."""
        yield from self.policy.notes()
        yield from verdict.key_notes(
            self._foreign(),
            self.policy.named,
            keys,
            self.links,
            "the export" if self.exports else "its chain",
        )

    def _foreign(self) -> list[Signer]:
        return [signer for signer in self.signers if signer not in self.policy.own]

    def _own(self, config: Config) -> _Reader:
        store = self.run(connected(config))
        self._stack.callback(lambda: self.run(store.close()))
        self.run(verified.learn_links(store, self.policy))
        archive = None
        if config.archive and (bucket := archive_of(config, self._no_archive)):
            archive = bucket, config.archive.url
            self.archives.append(bucket)
        return lambda near, keep: self.run(verified.read_own(store, archive, near, keep, self.policy))

    def _named(self, file: str) -> _Reader:
        if bucket := archive_at(file, self._config):
            self.archives.append(bucket)
            if not self.run(presence.has_segments(bucket)):
                fail(f"{file} cannot be read as an archive: it has no segments.", 2)
            return lambda near, keep: self.run(verified.read_archive(bucket, near, keep, self.policy))
        if file != "-" and Path(file).is_file():
            return partial(self._read_file, Path(file), file)
        copy = self._stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        with reading_export(Path(file)) as source:  # A pipe can be read only once.
            shutil.copyfileobj(source, copy)
            copy.flush()
        return partial(self._read_file, Path(copy.name), file)

    def _read_file(self, path: Path, name: str, near: Sequence[Filter], keep: Keep) -> None:
        def visit(line: Line, signer: Signer) -> bool:
            keep(Verified(line.record, line.text, signer, name, line.number))
            return False

        with reading_export(path, self._as_json, Path(name)) as opened:
            kind, source = segment_file.recognized(opened)
            if kind == "segment":
                verified.read_segment(segment_file.read(source), name, keep, self.policy)
            else:
                self.exports[name] = verifier.verify(source, self.policy.named, visit=visit)


def archive_at(file: str, config: Config | None) -> Bucket | None:
    """Returns the archive that a FILE names by its folder or URL. A config's settings for S3 apply to it."""
    if "://" not in file and not Path(file).is_dir():
        return None
    with blame(file):
        url = Folder().archive(file.strip()) if "://" in file else FILE_URL + str(Path(file).absolute())
    settings = config.archive if config and config.archive else ArchiveSettings.model_validate({"url": url})
    return open_bucket(settings.model_copy(update={"url": url}), config.network if config else Network())


def policy_of(config: Config | None, signers: Sequence[str]) -> SignerPolicy:
    return SignerPolicy(signers, config.identities if config else ())


async def connected(config: Config) -> Store:
    return open_store(config.store, config.store_prefix)
