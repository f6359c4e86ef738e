"""Replica processes under load, and what must hold whatever is done to them."""

import asyncio
import subprocess
import sys
import time
from collections import Counter

from tests.faults.load import ANSWERED, CALLERS, CUT_OFF, Load
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.registry import Registry
from tests.support.waiting import eventually

NOTHING_SENT = {"STORE_UNAVAILABLE", "REGISTRY_UNAVAILABLE"}


class Fleet:
    """Each replica guards the agent as `hotels`, and lets hotels call it as the unguarded peer `plain`."""

    def __init__(self, start, directory):
        self._start, self._directory = start, directory
        self._slowest_return = 0

    async def launch(self, store, config=None, replicas=3, **load):
        self.agent, self.registry = await self._start(Agent()), await self._start(Registry())
        self.registry.add(did("plain"), self.agent.url, trustScore=90)
        for number in range(CALLERS):
            self.registry.add(did(f"caller{number}"), trustScore=90)
        usual = {
            "agents": {"hotels": {"url": self.agent.url, "callers": {"min_trust": 50}, "targets": {}}},
            "store": store,
            "registry": {"url": self.registry.url},
            "network": {"allow": ["127.0.0.0/8"]},
        }
        first = Proxy(self._directory, merged(usual, config or {}), process=True)
        self.replicas = [first, *(first.replica() for _ in range(replicas - 1))]
        await asyncio.gather(*map(self._start, self.replicas))
        self.load = await self._start(Load(self.replicas, **load))
        await self.serves()
        self._slowest_return = 0

    async def serves(self):
        """Waits until each replica's last five calls on each side, all begun from now on, were answered."""
        since = time.monotonic()

        def is_well(replica, side):
            own = [a for a in self._since(since) if (a.replica, a.side) == (replica, side)]
            return [a.outcome for a in own[-5:]] == [ANSWERED] * 5

        await eventually(lambda: all(is_well(r, s) for r in self.replicas for s in ("inbound", "outbound")))
        failed = (a.ended for a in self.load.attempts if a.outcome != ANSWERED and not a.is_copy)
        self._slowest_return = max(self._slowest_return, max(failed, default=0) - since)

    async def refuses(self, reason, times=2):
        """Waits until each replica has given this refusal so many times."""
        since = time.monotonic()

        def refusals(replica):
            return sum((a.replica, a.outcome) == (replica, reason) for a in self._since(since))

        await eventually(lambda: min(map(refusals, self.replicas)) >= times, timeout=60)

    async def remembers_every_answer(self):
        """Ends the load. Each answered inbound call's task is still its caller's, and its request is used."""
        await self.load.stop()
        answered = [a for a in self.load.attempts if (a.side, a.outcome) == ("inbound", ANSWERED)]
        owners = {a.task: self.caller(a.replica, a.message.partition("-")[0]) for a in answered}
        tasks = await asyncio.gather(*(owner.call("get", task) for task, owner in owners.items()))
        replays = await asyncio.gather(*(a.request.send() for a in answered))
        assert Counter(each.refusal or each.state for each in tasks).keys() == {"completed"}
        assert Counter(each.refusal for each in replays).keys() == {"REPLAYED"}

    def caller(self, replica, name="caller0"):
        return Caller(name, replica.url("hotels"), did("hotels"))

    def hold(self, replica):
        """A stream that stays open until `agent.release()`."""
        return self.caller(replica).request("stream", text="hold").open()

    async def kept_its_promises(self, *allowed, lost_writes=False):
        """Ends the load. `allowed` are the outcomes that a call may have had besides an answer."""
        await self.load.stop()
        attempts, seen = self.load.attempts, Counter(s.message for s in self.agent.seen if s.message)
        print(
            f"\n{dict(self.load.outcomes())}, slowest {max(a.ended - a.began for a in attempts):.1f} s, "
            f"last failure {self._slowest_return:.1f} s after the repair"
        )
        assert set(self.load.outcomes()) <= {ANSWERED, *allowed}
        assert {a.outcome for a in attempts if a.is_copy} <= {ANSWERED, "REPLAYED", *allowed}
        assert max(seen.values()) == 1
        may_have_arrived = {a.message for a in attempts if a.outcome not in {"REPLAYED", *NOTHING_SENT}}
        assert seen.keys() & {a.message for a in attempts} <= may_have_arrived
        assert not [
            line for each in self.replicas for line in each.logs if line["event"] in ("fault", "stray")
        ]

        if not lost_writes:
            recorded = {
                r["request_id"] for r in await self.replicas[0].receipts(outcome=ANSWERED, limit=1000)
            }
            assert {a.request_id for a in attempts if a.outcome == ANSWERED} <= recorded
            await asyncio.to_thread(self._verify_receipts)
        assert [each.runner.process.returncode for each in self.replicas] == [None] * len(self.replicas)
        await asyncio.gather(*(each.stop() for each in self.replicas))

    def cut_off_at(self):
        return {a.replica for a in self.load.attempts if a.outcome == CUT_OFF}

    def _since(self, moment):
        return [a for a in self.load.attempts if a.began >= moment and not a.is_copy]

    def _verify_receipts(self):
        receipts = sys.executable, "-m", "a2a_proxy", "receipts"
        export = subprocess.check_output([*receipts, "export", "-c", self.replicas[0].path])
        subprocess.check_output([*receipts, "verify", "-", "--signer", did("hotels")], input=export)
