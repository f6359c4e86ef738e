"""Measures the process's resident memory, and makes the allocator return free memory to the system."""

import ctypes
from contextlib import suppress
from mmap import PAGESIZE

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # These are from glibc's malloc.h.

_libc = ctypes.CDLL(None)


def resident_bytes() -> int:
    """Returns 0 outside Linux. Nothing else shows how much of its messages grpcio has taken in."""
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as sizes:
        return int(sizes.read(100).split()[1]) * PAGESIZE
    return 0


def tune_allocator() -> None:
    """Limits glibc's malloc to one heap.

    glibc would keep the memory of freed bodies, in a heap for each thread. Other systems need nothing.
    """
    with suppress(AttributeError):
        _libc.mallopt(M_ARENA_MAX, 1)
        _libc.mallopt(M_MMAP_THRESHOLD, 4 << 20)
        _libc.mallopt(M_TRIM_THRESHOLD, 32 << 20)


def release_free_memory() -> None:
    """Returns free heap memory to the system.

    glibc keeps what is freed inside its heap, such as the small pieces in which grpcio reads a message.
    """
    with suppress(AttributeError):
        _libc.malloc_trim(0)
