"""The admin API's routes that change blocks and revocations. Each raises ValueError for a bad body."""

import asyncio
import logging
from typing import Any

from a2a_proxy.config import parse
from a2a_proxy.crypto import delegation
from a2a_proxy.incidents import blocks, names
from a2a_proxy.incidents.revocations import Revocation
from a2a_proxy.incidents.trail import Trail
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import bases


async def block(runtime: Runtime, body: Any) -> dict[str, Any]:
    given = _texts(body, '{"who": NAME}, with "reason" and "for" if you like', "who", "reason", "for")
    who, reason = await _who(given), given.get("reason", "").strip()
    try:
        seconds = parse.period(given["for"].strip()) if "for" in given else None
    except ValueError as error:
        raise ValueError(f"`for`: {error}") from None
    made = await blocks.add(runtime.store, _trail(runtime), who, reason, seconds)
    logs.log(logging.INFO, "block", who=who, blocked=True)
    return made.to_json() | {"blocked": True}


async def unblock(runtime: Runtime, body: Any) -> dict[str, Any]:
    who = await _who(_texts(body, '{"who": NAME}', "who", "reason", "for"))
    if await blocks.remove(runtime.store, _trail(runtime), who):
        logs.log(logging.INFO, "block", who=who, blocked=False)
    return {"who": who, "blocked": False}


async def revoke(runtime: Runtime, body: Any, revoked: bool) -> dict[str, Any]:
    given = _texts(body, '{"user": USER}, with "nonce" to name one grant', "user", "nonce")
    revocation = Revocation(await user(given["user"]), given.get("nonce"))
    if revocation.nonce is not None:
        bases.checked(revocation.nonce, "nonce", delegation.MAX_TEXT)
    await (revocation.make if revoked else revocation.undo)(_trail(runtime))
    logs.log(logging.INFO, "revocation", **revocation._asdict(), revoked=revoked)
    of_all = revocation._replace(nonce=None)
    return revocation._asdict() | {"revoked": revoked or any(await runtime.store.get([of_all.key]))}


async def user(text: str) -> str:
    return await asyncio.to_thread(names.user, text)  # The first address makes a slow import.


async def _who(given: dict[str, str]) -> str:
    try:
        return await asyncio.to_thread(names.anybody, given["who"])
    except ValueError as error:
        raise ValueError(f"`who`: {error}") from None


def _texts(body: Any, form: str, required: str, *optional: str) -> dict[str, str]:
    """Returns the body's members, without those that are null."""
    if not isinstance(body, dict) or body.get(required) is None or body.keys() - {required, *optional}:
        raise ValueError(f"the body must be {form}")
    for name, value in body.items():
        if not isinstance(value, str | None):
            raise ValueError(f"{name} must be text")
    return {name: value for name, value in body.items() if value is not None}


def _trail(runtime: Runtime) -> Trail:
    return Trail.of_operator(runtime.services.recorder, runtime.config, "api")
