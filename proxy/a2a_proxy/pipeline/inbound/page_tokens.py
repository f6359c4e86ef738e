"""The page tokens of a task list, which only the proxy can read and only their owner can use."""

from collections.abc import Sequence
from typing import Any

import orjson
from nacl.exceptions import CryptoError
from nacl.secret import Aead

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.encoding import b64, unb64
from a2a_proxy.pipeline.inbound.ownership import Owner
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.store import keyring
from a2a_proxy.wire.refusal import malformed


class PageTokens:
    def __init__(self, runtime: Runtime, agent: Agent, owner: Owner) -> None:
        self._store, self._identity = runtime.store, agent.identity
        self._bound_to = (owner.namespace + owner.mark).encode()

    async def sealed(self, values: Sequence[Any]) -> str:
        return b64((await self._box()).encrypt(orjson.dumps(tuple(values)), self._bound_to))

    async def opened(self, token: object) -> list[Any]:
        """Returns the values that were sealed. Raises MALFORMED_REQUEST for any other text."""
        box = await self._box()
        try:
            values: list[Any] = orjson.loads(box.decrypt(unb64(str(token)), self._bound_to))
        except (CryptoError, ValueError):
            raise malformed("pageToken is not one that this caller was given; list from the start") from None
        return values

    async def _box(self) -> Aead:
        return Aead((await keyring.secrets(self._store, self._identity)).derive("page token"))
