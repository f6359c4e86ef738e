"""`a2a-proxy receipts export`, `prune` and `checkpoint`"""

import sys
from typing import TYPE_CHECKING

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.receipts.common import (
    print_lines,
)
from a2a_proxy.cli.storage import with_store

if TYPE_CHECKING:
    from a2a_proxy.store.base import Store


def export(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print every receipt as signed JSON Lines, for `verify`."""
    from a2a_proxy.receipts import progress
    from a2a_proxy.receipts.export import export
    from a2a_proxy.receipts.pruning import size

    settings = loaded(config).config
    signers, retention = [agent.identity for agent in settings.agents.values()], settings.retention

    async def write(store: "Store") -> None:
        chains = await store.chains()
        done = 0
        with progress.writing(size(chains)) as show:
            async for line in export(store, chains, signers, retention):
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
    """Apply `retention` now, also to a full store."""
    from a2a_proxy.receipts import pruning
    from a2a_proxy.store import clock
    from a2a_proxy.store.failures import StoreFull

    settings = loaded(config).config

    async def apply(store: "Store") -> None:
        removed = await pruning.prune_now(store, settings.retention)
        typer.echo(f"Removed {removed:,} receipt{'' if removed == 1 else 's'}.")
        if step := clock.of(store).read().step:
            typer.echo(
                f"This clock is {step:+.0f} s from the store's time, so the earlier was used.", err=True
            )
        try:
            await store.ping()
        except StoreFull:
            fail(f"Calls are still refused: {await pruning.why_still_full(store)}.")

    with_store(settings, apply)


def checkpoint(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print the latest checkpoints, for `verify --checkpoint`."""
    from a2a_proxy.receipts.export import chain_line

    chains = with_store(loaded(config).config, lambda store: store.chains())
    print_lines(chain_line(chain.id, chain.checkpoint).decode() for chain in chains)
    if not chains:
        typer.echo("There are no receipts, so no checkpoints.", err=True)
