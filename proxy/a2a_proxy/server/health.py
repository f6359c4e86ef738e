"""Serves liveness and readiness on the ports that take calls, where cloud load balancers look for them."""

from a2a_proxy.directory.cache import Cache
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.store.base import Store
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Reply, json_reply

PATHS = ("/healthz", "/readyz")
PING_SECONDS = 0.25  # Anybody may ask, so the store is written to at most once in this time.


class Health:
    def __init__(self, store: Store) -> None:
        self._pings: Cache[None, None] = Cache(lambda _: store.ping(), fresh=PING_SECONDS, retry=PING_SECONDS)

    async def readiness(self, is_draining: bool) -> str:
        """Returns `ready`, `draining` or `unready`. The cause names the store, and is for the admin."""
        if is_draining:
            return "draining"
        try:
            await self._pings.get(None)
        except Refusal:
            return "unready"
        return "ready"

    async def reply(self, path: str, is_draining: bool) -> Reply:
        status = "ok" if path == "/healthz" else await self.readiness(is_draining)
        reply = json_reply(f'{{"status":"{status}"}}'.encode(), 200 if status in ("ok", "ready") else 503)
        reply.headers["Cache-Control"] = "no-store"
        return reply


def is_probe(runtime: Runtime, method: str, host: str, path: str) -> bool:
    """Tells whether a request is a health probe. A `protocol: http` service keeps all its own paths."""
    if path not in PATHS or method not in ("GET", "HEAD"):
        return False
    found = runtime.agent_at(host, path)
    return not (found and found[0].protocol == "http")
