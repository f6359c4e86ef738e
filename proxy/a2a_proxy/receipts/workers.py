"""A worker process that shares a command's work, and exits when the command does."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from typing import Any, TypeVar

T = TypeVar("T")


def cores() -> int:
    """Counts those that this process may run on. Only Linux can tell."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Worker:
    """It starts with its first work, and imports only what that needs."""

    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(1, get_context("spawn"), _end_with_parent)

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """A worker that starts here inherits the mask, so Ctrl-C reaches the command alone."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.submit(work, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """A command that is killed cannot close its pool."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
