"""`a2a-proxy receipts export`, `prune` and `checkpoint`"""

import sys
from typing import TYPE_CHECKING

import typer

from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.receipts.common import NoArchive, print_lines
from a2a_proxy.cli.storage import archive_of, archive_to_read, with_store

if TYPE_CHECKING:
    from a2a_proxy.config.models import Config
    from a2a_proxy.store.base import Store


def export(config: ConfigOption = DEFAULT_CONFIG, no_archive: NoArchive = False) -> None:
    """Print every receipt as signed JSON Lines, for `verify`."""
    from a2a_proxy.archive.export import ArchivedChains
    from a2a_proxy.receipts import progress
    from a2a_proxy.receipts.export import export
    from a2a_proxy.receipts.pruning import size

    settings = loaded(config).config
    signers, retention = settings.identities, settings.retention

    async def write(store: "Store") -> None:
        chains, older = await store.chains(), None
        if bucket := await archive_to_read(store, settings, no_archive):
            await (older := ArchivedChains(bucket)).load()
            # A chain that has grown meanwhile must not seem to end sooner in the store than in the archive.
            chains = [*{chain.id: chain for chain in (*chains, *await store.chains())}.values()]
        done = 0
        with progress.writing(max(size(chains), older.count if older else 0)) as show:
            async for line in export(store, chains, signers, retention, older):
                sys.stdout.buffer.write(line + b"\n")
                if (done := done + 1) % 1000 == 0:
                    show(done)
        sys.stdout.buffer.flush()

    try:
        with_store(settings, write)
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"The export cannot be written: {error.strerror}")


def prune(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Archive new receipts and apply `retention` now. Works even if the store is full."""
    from a2a_proxy.archive.pruning import prune_now
    from a2a_proxy.receipts import pruning
    from a2a_proxy.store import clock
    from a2a_proxy.store.failures import StoreFull

    settings = loaded(config).config

    async def apply(store: "Store") -> None:
        failure, lost = await _archive_now(store, settings), list[int]()
        removed = await prune_now(store, settings, lost.append)
        typer.echo(f"Removed {removed:,} receipt{'' if removed == 1 else 's'}.")
        if failure:
            kept = (
                f"{sum(lost):,} of those were not archived, as the store would fill"
                if lost
                else "What it lacks was kept"
            )
            typer.echo(f"The archive is down: {failure}. {kept}.", err=True)
        if step := clock.of(store).read().step:
            typer.echo(
                f"This clock is {step:+.0f} s from the store's time, so the earlier was used.", err=True
            )
        try:
            await store.ping()
        except StoreFull:
            fail(f"Calls are still refused: {await pruning.why_still_full(store)}.")

        if failure:
            raise typer.Exit(1)

    with_store(settings, apply)


async def _archive_now(store: "Store", config: "Config") -> str:
    """Returns why the archive could not be brought up to date, or ""."""
    from a2a_proxy.archive.archiver import Archiver

    try:
        if config.archive and config.agents and (bucket := archive_of(config)):
            await Archiver(store, bucket, config.archive.url).run(config.identities)
    except ArchiveError as error:
        return str(error)
    return ""


def checkpoint(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print the latest checkpoints, for `verify --checkpoint`."""
    from a2a_proxy.receipts.export import chain_line

    chains = with_store(loaded(config).config, lambda store: store.chains())
    print_lines(chain_line(chain.id, chain.checkpoint).decode() for chain in chains)
    if not chains:
        typer.echo("There are no receipts, so no checkpoints.", err=True)
