"""Runs `receipts verify` on each kind of input, and prints the verdict."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from a2a_proxy.archive import presence, progress, segment_file, verified
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.progress import ArchiveProgress
from a2a_proxy.archive.verification import verdict as archive_verdict
from a2a_proxy.archive.verification.audit import ArchiveAudit
from a2a_proxy.archive.verification.bodies import KeptBodies
from a2a_proxy.archive.verification.whole import ArchiveWalk, join_store
from a2a_proxy.cli.common import fail
from a2a_proxy.cli.receipts.common import print_lines, reading_export
from a2a_proxy.cli.receipts.keys import decryption_keys
from a2a_proxy.cli.receipts.sources import archive_at, policy_of
from a2a_proxy.cli.storage import archive_of, with_store
from a2a_proxy.config.models import Config
from a2a_proxy.receipts import lines, verdict, verifier
from a2a_proxy.receipts.checking import Tally
from a2a_proxy.receipts.display import printable
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Checkpoint
from a2a_proxy.receipts.problems import Problem
from a2a_proxy.receipts.progress import counting
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.store.base import Store


class _Said(NamedTuple):
    """A verdict, in both of its forms."""

    summary: dict[str, Any]
    text: Iterable[str]


@dataclass(slots=True)
class Verification:
    config: Config | None
    signers: list[str]
    keys: KnownKeys
    kept: Sequence[Checkpoint]
    key_files: Sequence[Path]
    start: int
    as_json: bool

    def run(self, file: str | None) -> None:
        """With no FILE, it takes the config's archive and store."""
        if file is None and (config := self.config):
            with self._audit(config.archive.url if config.archive else verified.STORE) as audit:
                with_store(config, lambda store: self._of_config(config, store, audit))
                said = _of_audit(audit)
        elif bucket := archive_at(name := str(file), self.config):
            with self._audit(name) as audit:
                asyncio.run(self._of_archive(bucket, audit))
                said = _of_audit(audit)
        elif self.start > 1:
            fail(f"--from is for an archive, and {name} is no folder or URL.", 2)
        else:
            with reading_export(Path(name), self.as_json) as opened:
                kind, source = segment_file.recognized(opened)
                if kind == "task":
                    self._of_task(name, source)
                    return
                said = (self._of_segment if kind == "segment" else self._of_export)(name, source)
        if self.as_json:
            print_lines([lines.dumps(said.summary).decode()])
        if not said.summary["ok"]:
            fail("\n".join(said.text))
        print_lines(() if self.as_json else said.text)

    def _of_task(self, name: str, source: BinaryIO) -> None:
        from a2a_proxy.cli.receipts import task_files

        if self.kept:
            fail(f"--checkpoint is for whole chains, and {name} holds one task.", 2)
        task_files.verify(source, name, self.signers, self.keys, self.as_json)

    def _of_export(self, name: str, source: BinaryIO) -> _Said:
        tally = Tally(self.keys)
        try:
            report = verifier.verify(source, self.signers, self.kept, tally=tally)
        except Broken as broken:
            problems = [Problem("", each.line, each.cause) for each in (broken, *broken.further)]
            return _failure(name, problems, len(problems) + broken.unlisted, tally)
        return _Said(
            verdict.summary(report, self.signers), verdict.text(report, self.signers, len(self.kept))
        )

    def _of_segment(self, name: str, source: BinaryIO) -> _Said:
        with self._audit(name) as audit:
            for _ in audit.segment(name, data := segment_file.read(source)):
                pass
            if audit.ledger.unsettled:
                audit.again(data)
            return _of_audit(audit)

    async def _of_archive(self, bucket: Bucket, audit: ArchiveAudit) -> None:
        walk = await self._walk(bucket, ArchiveProgress(), audit)
        if not (audit.counts["segments"] or audit.problem_count):
            fail(f"{audit.name} cannot be read as an archive: it has no segments.", 2)
        await walk.settle()

    async def _of_config(self, config: Config, store: Store, audit: ArchiveAudit) -> None:
        await verified.learn_links(store, audit.policy)
        walk = None
        if config.archive and (bucket := archive_of(config)):
            done = await progress.load(store, config.archive.url)
            await presence.require_in_use(bucket, done, config.archive.url)
            walk = await self._walk(bucket, done, audit)
        await join_store(store, walk, audit)
        if walk:
            await walk.settle()

    async def _walk(self, bucket: Bucket, done: ArchiveProgress, audit: ArchiveAudit) -> ArchiveWalk:
        settings = self.config.archive if self.config else None
        keys = decryption_keys(self.key_files, self.config)
        bodies = KeptBodies(bucket, keys, (settings.retention or math.inf) if settings else 0, audit)
        walk = ArchiveWalk(bucket, self.start, done, bodies, audit)
        with counting("Verifying") as show:
            await walk.read(show)
        await bodies.check_packs()
        return walk

    def _audit(self, name: str) -> ArchiveAudit:
        return ArchiveAudit(name, policy_of(self.config, self.signers), Tally(self.keys), self.kept)


def _of_audit(audit: ArchiveAudit) -> _Said:
    audit.finish()
    if audit.problem_count:
        return _failure(audit.name, audit.listed_problems, audit.problem_count, audit.tally)
    return _Said(archive_verdict.summary(audit), archive_verdict.text(audit))


def _failure(name: str, problems: Sequence[Problem], count: int, tally: Tally) -> _Said:
    """The problems of an export name no file, since it is the only one."""
    first = problems[0]._replace(file=problems[0].file or name)
    listed = [{field: value for field, value in each._asdict().items() if value} for each in problems]
    summary = {"ok": False, **first._asdict(), "problems": listed}
    text = [f"FAILED: {first}", *map(str, problems[1:])]
    if unlisted := count - len(problems):
        summary["unlisted"] = unlisted
        text.append(f"Problems that are not listed: {unlisted:,}.")
    if tally.by_did:
        summary |= verdict.proofs_json(tally)
        text += *verdict.proof_lines(tally), *(f"Note: {note}" for note in verdict.proof_notes(tally))
    return _Said(summary, map(printable, text))
