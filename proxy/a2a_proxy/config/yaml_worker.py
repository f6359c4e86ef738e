"""Runs `yaml_to_json` in its own process, so that another core parses while this one builds records.

That also keeps rapidyaml, which prints its errors on standard error, out of the proxy and its log.
"""

import marshal
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen

AHEAD_BYTES = 2**20  # The worker may be this far ahead of the proxy.


def as_json(documents: Iterable[bytes]) -> Generator[bytes | None, None, None]:
    """Yields the JSON of each document, or None if it is declined. It ends early if the process fails."""
    command = [sys.executable, "-P", "-m", __name__]
    with (
        suppress(OSError, EOFError),
        Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, pipesize=AHEAD_BYTES) as worker,
    ):
        assert worker.stdin and worker.stdout
        try:
            with worker.stdin as pipe:
                for document in documents:
                    marshal.dump(document, pipe)
            while True:
                yield marshal.load(worker.stdout)
        finally:
            worker.kill()


def _serve() -> None:
    """Reads every document before it writes, since the proxy writes them all before it reads."""
    from a2a_proxy.config.yaml_to_json import rewritten

    documents = []
    with suppress(EOFError):
        while True:
            documents.append(marshal.load(sys.stdin.buffer))
    with open(sys.stdout.fileno(), "wb") as pipe:
        for document in documents:
            marshal.dump(rewritten(document), pipe)


if __name__ == "__main__":
    _serve()
