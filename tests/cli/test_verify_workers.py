"""`receipts verify` on several cores."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from a2a_proxy.receipts import checking, problems, workers
from tests.cli.test_receipts import COMMAND, records, run
from tests.receipts.trees import World
from tests.support.names import identity

TRAVEL = "did:web:travel.example"

needs_cores = pytest.mark.skipif(
    workers.cores() < 2 or not Path("/proc").exists(), reason="needs Linux, 2 cores"
)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """It has false proofs, changed lines, and signatures by a second key."""
    world = World(tmp_path_factory.mktemp("world"), travel=TRAVEL, stranger=TRAVEL)
    for number in range(60):
        call = world.call("travel" if number % 25 else "stranger", "hotels")
        call.receive.update(
            {"status": 500} if number % 7 == 3 else {"task": "edit"} if number % 9 == 4 else {}
        )
    (path,) = world.export("hotels")
    path.write_bytes(path.read_bytes().replace(b'"edit"', b'"EDIT"'))
    return path


@pytest.fixture
def pools(monkeypatch):
    started, start = [], workers.Worker
    monkeypatch.setattr(workers, "Worker", lambda: started.append(1) or start())
    monkeypatch.setattr(workers, "cores", lambda: 64)
    return started


def test_workers_give_the_output_of_one_core_and_a_small_file_starts_none(export, pools, monkeypatch):
    def output():
        return run("verify", export, "--key", identity("travel", TRAVEL).kid, "--json", code=1).output

    alone = output()
    assert (alone.count("was changed"), alone.count("match no key"), pools) == (12, 2, [])

    monkeypatch.setattr(checking, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(checking, "ALONE", 0)
    assert (output(), pools) == (alone, [1])
    monkeypatch.setattr(workers, "cores", lambda: 1)
    assert (output(), pools) == (alone, [1])


def test_an_exports_problems_are_listed_up_to_a_limit_and_counted(export, monkeypatch):
    every = records(run("verify", export, "--json", code=1))[0]["problems"]
    monkeypatch.setattr(problems, "MAX_PROBLEMS", 2)

    (said,) = records(run("verify", export, "--json", code=1))

    assert (said["problems"][0], len(said["problems"]), said["unlisted"]) == (every[0], 4, len(every) - 4)


@needs_cores
def test_the_cores_are_those_of_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert workers.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def in_group(group):
    """Returns the command line of each live process in a group, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, _, its_group = (folder / "stat").read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_bytes()
        except OSError:
            continue
    return found


@needs_cores
@pytest.mark.slow
@pytest.mark.parametrize(("end", "code"), [("Ctrl-C", 130), ("kill", -9), ("kill a worker", 1)])
def test_no_worker_outlives_the_command(export, end, code):
    world = World(export.parent)
    world.receipts["rooms"] = [(1, world.call("travel", "flights").receive | {"pad": "x" * 300_000})] * 40
    lines = world.export("rooms")[0].read_bytes().splitlines(keepends=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "verify", "-"], start_new_session=True, **pipes) as command:
        command.stdin.writelines(lines[:24])
        command.stdin.flush()
        while not (started := [pid for pid, line in in_group(command.pid).items() if b"spawn_main" in line]):
            time.sleep(0.01)
        if end == "Ctrl-C":
            os.killpg(command.pid, signal.SIGINT)
        else:
            os.kill(command.pid if end == "kill" else started[0], signal.SIGKILL)
        _, said = command.communicate(b"".join(lines[24:]), timeout=20)

    assert (command.returncode, b"Traceback" in said) == (code, False), said
    while in_group(command.pid):
        time.sleep(0.01)
