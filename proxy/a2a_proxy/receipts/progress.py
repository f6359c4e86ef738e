"""Progress bars for work that can take minutes. They show on a terminal only."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from rich.console import Console
from rich.progress import Progress


def _progress(shown: bool) -> Progress:
    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not shown)


@contextmanager
def writing(total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with how much is done. No bar is drawn over output on the same terminal."""
    with _progress(sys.stderr.isatty() and not sys.stdout.isatty()) as progress:
        task = progress.add_task("Exporting", total=total)
        yield lambda done: progress.update(task, completed=done)


@contextmanager
def counting(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how much is done, and out of how much."""
    with _progress(sys.stderr.isatty()) as progress:
        task = progress.add_task(description)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def reading(file: BinaryIO) -> Iterator[BinaryIO]:
    size = os.fstat(file.fileno()).st_size if sys.stderr.isatty() else 0  # a pipe has none
    with _progress(size > 0) as progress:
        yield progress.wrap_file(file, size, description="Verifying") if size else file
