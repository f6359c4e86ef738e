"""AuthZEN answers. An input is the JSON that a decision point answers with.

Only a `decision` that is true admits a call, and no answer counts as the outage that `fail_open` excuses.
"""

import asyncio
import json
from collections.abc import Iterator
from types import SimpleNamespace

from a2a_proxy.config.rules import Authzen
from a2a_proxy.directory import decision_point
from a2a_proxy.wire.refusal import Refusal

SETTINGS = Authzen.model_validate({"url": "http://127.0.0.1/access/v1/evaluation", "fail_open": "true"})


def seeds() -> Iterator[bytes]:
    yield from (
        b'{"decision":true}',
        b'{"decision":false,"context":{"reason":"a\\u001b"}}',
        b'[{"decision":1}]',
    )


def check(data: bytes) -> None:
    try:
        answer = json.loads(data)
    except (ValueError, RecursionError):
        return

    async def answered(*_: object, **__: object) -> object:
        return answer

    permits = isinstance(answer, dict) and answer.get("decision") is True
    try:
        asyncio.run(decision_point.check(SimpleNamespace(json=answered), SETTINGS, b"{}", "request"))
    except Refusal as refusal:
        assert not permits and not refusal.outage and refusal.advice.isprintable()
    else:
        assert permits
