"""Reports this replica's current problems. Nothing here waits for the store."""

import socket
from typing import Any

from a2a_proxy import __version__
from a2a_proxy.server.state import ServerState


async def of_replica(state: ServerState) -> dict[str, Any]:
    runtime, failed_reload = state.runtime, state.failed_reload
    registry = await runtime.registry.http.failure() if runtime.registry.http else None
    return {
        "version": __version__,
        "replica": f"{socket.gethostname()}-{state.instance}",
        "reload": failed_reload and failed_reload._asdict(),
        "store": _problem(state.store_failure.advice if state.store_failure else None),
        "registry": _problem(registry),
        "archive": _problem(runtime.services.archive_failure),
    }


def _problem(detail: str | None) -> dict[str, str] | None:
    return {"detail": detail} if detail else None
