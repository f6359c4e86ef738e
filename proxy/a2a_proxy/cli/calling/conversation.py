"""Takes one turn with a peer: reads its card, sends the message, and follows the task."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import aiohttp

from a2a_proxy.cli.calling import dialects
from a2a_proxy.cli.calling.dialects import Dialect, Prompt, Query
from a2a_proxy.cli.calling.local import Local
from a2a_proxy.cli.calling.reading import Turn
from a2a_proxy.wire import cards
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.sse import Splitter
from a2a_proxy.wire.traffic import REFUSAL, Headers, Request

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2


@dataclass
class Conversation:
    base: Base
    message: Prompt
    headers: dict[str, str]
    stream: bool
    wait: bool
    timeout: float | None
    on_event: Callable[[Turn], None]
    turn: Turn = field(default_factory=Turn)

    async def hold(self, local: Local) -> Turn:
        try:
            async with asyncio.timeout(self.timeout):
                if dialect := await self._send(local):
                    await self._poll(local, dialect)
        except TimeoutError:
            self.turn.refusal = Reason.AGENT_TIMEOUT
            self.turn.error = f"{Reason.AGENT_TIMEOUT}: --timeout has passed. The agent may still be working"
        except aiohttp.ClientError:
            self.turn.error = "the answer cannot be read to its end. The agent may have acted"
        return self.turn

    async def _send(self, local: Local) -> Dialect | None:
        # A task that is resumed without blocking may still show the state that it waited in.
        block = not self.wait or bool(self.message.task) or "Trust-Scope" in self.headers
        first_refused = None
        for dialect in await self._dialects(local):
            self.turn = Turn()
            await self._call(local, dialect, dialect.send(self.message, stream=self.stream, block=block))
            # The command's own proxy found no agent that speaks this dialect, and so sent nothing.
            if self.turn.refusal != Reason.AGENT_NOT_FOUND or self.turn.trust["responseVerified"] is not None:
                return dialect
            first_refused = first_refused or self.turn
        self.turn = first_refused or self.turn
        return None

    async def _dialects(self, local: Local) -> list[Dialect]:
        async with local.request("GET", self.base.path + cards.PATHS[0], {"A2A-Version": V10}) as response:
            self._note(response)
            body = await response.read()
        found = dialects.of_card(json.loads(body), local.url) if response.ok else []
        if self.base.kind == "capability":  # a conversation may be with another agent than the card's
            return list(dict.fromkeys(found + dialects.of_capability(self.base.path)))
        if not found:
            self.turn.fail(response.status, body)
        return found[:1]

    async def _poll(self, local: Local, dialect: Dialect) -> None:
        turn, pause = self.turn, FIRST_PAUSE
        while self.wait and turn.ok and turn.task and not turn.ended:
            await asyncio.sleep(pause)
            await self._call(local, dialect, dialect.get(turn.task))
            pause = min(pause * 1.5, LONGEST_PAUSE)

    async def _call(self, local: Local, dialect: Dialect, query: Query) -> None:
        turn, headers = self.turn, self.headers | ({"A2A-Version": V10} if dialect.version == V10 else {})
        if query.operation.streams:
            headers["Accept"] = "text/event-stream"
        call = Call(
            Request(query.method, "", "", Headers(), {}, b""),
            dialect.binding,
            dialect.version,
            query.operation,
        )
        async with local.request(query.method, query.path, headers, query.body) as response:
            self._note(response)
            if not (response.ok and response.content_type == "text/event-stream"):
                turn.read(call, response.status, await response.read())
                return
            # Trust-Info covers only the opening. The proxy ends a stream with an error unless it is sealed.
            opened = turn.trust["responseVerified"]
            turn.trust["responseVerified"] = opened and False
            async for data in _events(response, local.largest_event):
                turn.read(call, response.status, data)
                if turn.error:
                    return
                self.on_event(turn)
                if turn.paused:  # some agents hold the stream open while a task waits for input
                    break
            turn.trust["responseVerified"] = opened
            if turn.result is None:
                turn.error = "the stream ended with no answer"

    def _note(self, response: aiohttp.ClientResponse) -> None:
        self.turn.trust = json.loads(response.headers.get("Trust-Info", '{"responseVerified": null}'))
        self.turn.refusal = response.headers.get(REFUSAL)


async def _events(response: aiohttp.ClientResponse, limit: int) -> AsyncIterator[bytes]:
    splitter = Splitter(limit)
    while True:
        chunk = await response.content.readany()
        for event in splitter.feed(chunk) if chunk else splitter.finish():
            if event.data:
                yield event.data
        if not chunk:
            return
