"""Ports that stay free until the test that asked for them listens.

They lie below the kernel's range for clients, and each process draws from a block of its own.
"""

import socket
from functools import cache
from itertools import cycle, islice

BLOCK = 250


def free_port():
    _claim, ports = _block()
    return next(port for port in islice(ports, BLOCK) if _unused(port))


@cache
def _block():
    """A UDP socket on a block's first port is the claim to it, and ends with the process."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    for first in range(20_000, 32_000, BLOCK):
        if _binds(claim, first):
            return claim, cycle(range(first, first + BLOCK))
    raise RuntimeError("every block of test ports is taken")


def _unused(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return _binds(probe, port)


def _binds(sock, port):
    try:
        sock.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
