"""The table's columns, and how a row is added to it."""

from collections.abc import Callable
from typing import NamedTuple

INBOUND = ("inbound",)
OUTBOUND = ("outbound by DID", "outbound by capability")
GATEWAY = ("gateway by DID", "gateway by capability")
BY_DID = ("outbound by DID", "gateway by DID")
BY_CAPABILITY = ("outbound by capability", "gateway by capability")

PATHS = (*INBOUND, *OUTBOUND, *GATEWAY)
# These are of A2A 1.0 unless they say otherwise, and `HTTP` is `protocol: http`.
OF_03 = ("JSONRPC 0.3", "HTTP+JSON 0.3")
BINDINGS = ("JSONRPC", "HTTP+JSON", "GRPC", *OF_03, "HTTP")


class Gap(NamedTuple):
    """The cells of a row that do not apply, and why."""

    why: str
    paths: tuple[str, ...] = PATHS
    bindings: tuple[str, ...] = BINDINGS


class Row(NamedTuple):
    name: str  # That of a rule or a promise, and after a colon which case of it this is.
    check: Callable
    gaps: tuple[Gap, ...]

    def why_not(self, path, binding):
        return next((gap.why for gap in self.gaps if path in gap.paths and binding in gap.bindings), None)


NO_CAPABILITY = Gap("a capability never leads to a service that is not A2A", BY_CAPABILITY, ("HTTP",))
NOT_A2A = Gap("`protocol: http` has no messages, tasks, tenants or cards", bindings=("HTTP",))
NO_TARGETS = Gap("an inbound call goes to the agent's own `url`, and not to a peer", INBOUND)
ONE_CANDIDATE = Gap("only a capability has a second candidate", (*INBOUND, *BY_DID))

ROWS = []


def row(name, *gaps):
    """Adds a check, which gets a `Deployment` for each cell that applies."""

    def add(check):
        ROWS.append(Row(name, check, (NO_CAPABILITY, *gaps)))
        return check

    return add
