"""Light, steady calls to a fleet, through a small load balancer."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import aiohttp

from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.service import Service

CALLERS = 4
PAUSE = 0.04
PATIENCE = 20  # seconds, for any answer or refusal
ANSWERED, CUT_OFF, HUNG = "ANSWERED", "CUT_OFF", "HUNG"


@dataclass
class Attempt:
    message: str
    side: str
    replica: object
    began: float
    ended: float = 0
    outcome: str = HUNG
    request_id: str = ""
    is_copy: bool = False
    request: object = None
    task: str | None = None


class Load(Service):
    """Sends and streams, inbound and outbound, to each replica in turn.

    With `copies`, each signed request is then sent to the next replica too, as by a balancer that retries.
    With `probes`, a replica gets calls only while it is ready.
    """

    def __init__(self, replicas, *, copies=True, probes=False):
        self.attempts = []
        self.ready = list(replicas)
        self._replicas, self._copies, self._probes = replicas, copies, probes
        self._tasks, self._stopping = [], False

    async def start(self):
        work = [self._call(f"caller{n}", n) for n in range(CALLERS)] + [self._probe()]
        self._tasks = list(map(asyncio.create_task, work))

    async def stop(self):
        self._stopping = True
        await asyncio.gather(*self._tasks)

    def outcomes(self, since=0):
        return Counter(a.outcome for a in self.attempts if a.began >= since and not a.is_copy)

    async def _call(self, name, first):
        for turn in count(first):
            if self._stopping:
                return
            here, there = (self.ready[(turn + step) % len(self.ready)] for step in (0, 1))
            operation, message = "stream" if turn % 5 == 0 else "send", f"{name}-{turn}"
            if turn % 4 > 1:  # Each of two or three replicas gets calls on both sides.
                caller = Caller(name, here.via("hotels", f"/did/{did('plain')}/"), sign=UNSIGNED)
                await self._send(caller.request(operation, messageId=message), message, "outbound", here)
            else:
                request = Caller(name, here.url("hotels"), did("hotels")).request(
                    operation, messageId=message
                )
                await self._send(request, message, "inbound", here)
                if self._copies:
                    copy = replace(request, url=there.url("hotels"))
                    await self._send(copy, message, "inbound", there, is_copy=True)
            await asyncio.sleep(PAUSE)

    async def _send(self, request, message, side, replica, is_copy=False):
        attempt = Attempt(message, side, replica, time.monotonic(), is_copy=is_copy, request=request)
        try:
            reply = await asyncio.wait_for(request.send(), PATIENCE)
            attempt.request_id = reply.headers["X-Request-Id"]
            attempt.outcome = _outcome(reply)
            attempt.task = reply.task if attempt.outcome == ANSWERED else None
        except aiohttp.ClientError:
            attempt.outcome = CUT_OFF
        except TimeoutError:
            pass
        attempt.ended = time.monotonic()
        self.attempts.append(attempt)

    async def _probe(self):
        while self._probes and not self._stopping:
            self.ready = [each for each in self._replicas if await _is_ready(each)] or self.ready
            await asyncio.sleep(0.1)


def _outcome(reply):
    if reply.refusal or reply.error:
        return reply.refusal or reply.error["message"].partition(":")[0]
    return ANSWERED if reply.state == "completed" else CUT_OFF


async def _is_ready(replica):
    with suppress(aiohttp.ClientError):
        return (await replica.admin("/readyz")).status == 200
