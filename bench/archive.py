"""What a large archive costs to read, and what `record: bodies` adds to a call. It exits with 1 past a bar.

Each receipt is a receiver's record of one signed call of 1 KB, with a task and a `txn` of its own. The
archiver writes them from Redis, and every tenth segment's calls keep their bodies.
"""

import argparse
import compileall
import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

import psutil
import uvloop

import a2a_proxy
from a2a_proxy.archive.archiver import Archiver
from a2a_proxy.archive.body_writer import BodyWriter
from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.connect import open_store
from bench import bodies, load
from bench.agent import TASK
from bench.measure import bar, row, table
from bench.receipts import MAX_MB, PEAK
from bench.rig import CALLER, HOTELS, Rig
from tests.receipts.sample import plain, prune
from tests.support import names
from tests.support.s3 import S3Server, opened

STEPS = "verify", "commands", "bodies"
MAX_SHOW_SECONDS = 2
CHAINS = 20  # as if the proxy had been started so many times
WITH_BODIES = 10
STORED = 1000  # The store keeps so many of the newest.
USERS = 10_000
REQUEST = (
    '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":'
    f'{{"messageId":"%s","role":"ROLE_USER","parts":[{{"text":"{load.TEXT}"}}]}}}}}}'
)


class Run(NamedTuple):
    seconds: float
    largest: float  # This is the peak of the largest process, in MB.
    together: float  # This is the peak of their sum, in which shared pages count for each.


def call(chance):
    """Returns a receipt, and the request and the answer that it covers."""
    task, context, message, request_id, txn = (f"{chance.getrandbits(128):032x}" for _ in range(5))
    request, answer, now = (REQUEST % message).encode(), (TASK % (task, context)).encode(), time.time()
    covered = proof.Covered(target="", ver="1.0", ext="", body=digest(request))
    call_proof = proof.sign_call(CALLER, HOTELS.did, covered, now, txn=txn)
    claims = proof.answer_claims(signed := digest(call_proof.encode()), 200, digest(answer))
    receipt = plain(
        request_id=request_id,
        caller=CALLER.did,
        callee=HOTELS.did,
        operation="SendMessage",
        binding="JSONRPC",
        version="1.0",
        task=task,
        context=context,
        message=message,
        state="completed",
        user=f"jwt:https://login.example#{chance.randrange(USERS)}",
        txn=txn,
        status=200,
        call=signed,
        request_hash=digest(request),
        answer_hash=digest(answer),
        call_proof=call_proof,
        answer_proof=proof.sign_reply(HOTELS, proof.ANSWER, claims, now),
    )
    return receipt, request, answer


async def fill(url, archive, count, per_segment):
    """Returns receipts with bodies from all over the archive, and the archive's size."""
    store, bucket, chance = open_store(url, "a2a"), opened(archive), random.Random(0)
    archiver, writer = Archiver(store, bucket, archive["url"]), BodyWriter(bucket, sys.maxsize)
    recorders, samples = [Recorder(store) for _ in range(CHAINS)], []
    await bucket.prepare()
    for turn, start in enumerate(range(0, count, per_segment)):
        recorder, has_bodies = recorders[start * CHAINS // count], turn % WITH_BODIES == 0
        writes = []
        for receipt, request, answer in (call(chance) for _ in range(min(per_segment, count - start))):
            if has_bodies:
                (tape := writer.tape("request", request)).add("answer", answer)
                writes.append(tape.record(recorder, HOTELS, receipt, ()))
            else:
                writes.append(recorder.record(HOTELS, "admitted", receipt))
        for write in writes:
            await write
        samples += [receipt] * has_bodies
        await writer.flush(None)
        await archiver.run([HOTELS])
        await prune(store, max_receipts=STORED)
    await store.close()
    sizes = [each.size for folder in ("segments", "index", "bodies") async for each in bucket.objects(folder)]
    return samples, sum(sizes)


def measured(output, *arguments):
    """Runs `a2a-proxy receipts`, and looks at all of its processes 50 times a second."""
    command = [sys.executable, "-c", PEAK, output, sys.executable, "-m", "a2a_proxy", "receipts", *arguments]
    started, together = time.perf_counter(), 0
    errors = output.with_name("errors")
    with errors.open("wb") as stderr, psutil.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as starter:
        while starter.poll() is None:
            with suppress(psutil.Error):
                together = max(together, sum(each.memory_info().rss for each in starter.children(True)))
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        if starter.returncode:
            sys.exit(f"`receipts {' '.join(map(str, arguments))}` failed:\n{errors.read_text()}")
        largest = int(starter.stdout.read()) * 1024
    return Run(seconds, largest / 1e6, max(together, largest) / 1e6)


class Commands:
    """Prints a row for each, with the worst of its runs, and checks what each has printed."""

    def __init__(self, rig, archive):
        self.is_within = True
        self._config, self._output = rig.folder / "a2a-proxy.yaml", rig.folder / "output"
        (key := rig.folder / "hotels.key").touch(0o600)
        key.write_text(names.seed("hotels").hex())
        agents = {"hotels": {"url": rig.agent.url, "key_file": key.name, "record": "bodies"}}
        config = {"inbound": {"listen": "127.0.0.1:8080"}, "store": rig.redis.url, "archive": archive}
        self._config.write_text(json.dumps(config | {"agents": agents}))

    def run(self, name, *runs, most_seconds=None):
        """A run is a command's arguments, and a check of the file that has its output."""
        results = []
        for arguments, is_right in runs:
            results.append(measured(self._output, *arguments, "-c", self._config))
            assert is_right(self._output), f"{arguments} printed {self._output.open().read(2000)}"
            self._output.unlink()
        worst = Run(*map(max, zip(*results, strict=True)))
        took = bar(worst.seconds, most_seconds, " s") if most_seconds else f"{worst.seconds:,.2f} s"
        row([name, took, f"{worst.largest:.0f} MB", bar(worst.together, MAX_MB, " MB", 0)])
        self.is_within &= worst.together <= MAX_MB and worst.seconds <= (most_seconds or worst.seconds)


def has(text):
    return lambda output: text in output.read_text()


def has_lines(count, text=b""):
    return lambda output: sum(text in line for line in output.open("rb")) == count


def read(commands, samples, count):
    """A command that names an id is run for an old, a middling and a new one."""
    some = [samples[0], samples[len(samples) // 2], samples[-1]]

    def by(field, *arguments, check=None):
        return [([*arguments, f"--{field}", each[field]], check or has(each["task"])) for each in some]

    commands.run("`show --task`", *by("task", "show", check=has("x" * 50)), most_seconds=MAX_SHOW_SECONDS)
    commands.run("`list`", (["list", "--json"], has_lines(min(50, count))))
    commands.run("`list --task`", *by("task", "list", "--json"))
    commands.run("`list --user`", *by("user", "list", "--json", "--limit", "1000"))
    commands.run("`list`, reading all", (["list", "--json", "--outcome", "REPLAYED"], has_lines(0)))
    commands.run("`replay --task`", *by("task", "replay", check=has("SendMessage")))
    commands.run("`trace --txn`", *by("txn", "trace", "--json", check=has(CALLER.did)))
    commands.run("`export`", (["export"], has_lines(count, b'"call_proof"')))
    commands.run("`erase --task`", *by("task", "erase", check=has("1 call")))
    commands.run("`erase --user`", (["erase", "--user", some[0]["user"]], has("call")))


def verify(commands, count):
    def has_checked_all(output):
        said = json.loads(output.read_bytes())
        return (said["receipts"], said["proofs"]["verified"]) == (count, 2 * count)

    commands.run("`verify`", (["verify", "--json"], has_checked_all))


def run(rig, options):
    """Returns whether every figure is within its bar."""
    place = rig.enter_context(S3Server(rig.folder)).settings if options.s3 else bodies.in_folders(rig)
    is_within = True
    if {"commands", "verify"} & set(options.steps):
        archive, started = place(uuid4().hex), time.perf_counter()
        samples, size = uvloop.run(fill(rig.redis.url, archive, options.count, options.per_segment))
        print(f"Archived {size / 1e6:,.0f} MB in {time.perf_counter() - started:,.0f} s.")
        title = f"{options.count:,} receipts, {options.per_segment:,} to a segment"
        table(title, ["`receipts`", "Time", "Largest process", "All processes"], [])
        commands = Commands(rig, archive)
        if "verify" in options.steps:
            verify(commands, options.count)
        if "commands" in options.steps:
            read(commands, samples, options.count)
        is_within = commands.is_within
    if "bodies" in options.steps:
        is_within &= uvloop.run(bodies.cost(rig, options, place))
    return is_within


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.archive", description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS, help=f"of {', '.join(STEPS)}; by default all")
    parser.add_argument("--count", type=int, default=1_000_000, help="receipts in the archive")
    parser.add_argument("--per-segment", type=int, default=500, help="500 is 100 calls a second")
    parser.add_argument("--s3", action="store_true", help="on SeaweedFS, from scripts/install-s3-server")
    parser.add_argument("--rounds", type=int, default=20, help="of `bodies`")
    parser.add_argument("--calls", type=int, default=1000, help="in each round")
    options = parser.parse_args()
    if unknown := set(options.steps) - set(STEPS):
        parser.error(f"there is no step {unknown.pop()}")
    if min(options.count, options.per_segment, options.rounds, options.calls) < 1:
        parser.error("each number must be at least 1")
    compileall.compile_dir(a2a_proxy.__path__[0], quiet=1)  # An installer does the same.
    with Rig() as rig:
        if not run(rig, options):
            sys.exit("A figure misses its bar.")


if __name__ == "__main__":
    main()
