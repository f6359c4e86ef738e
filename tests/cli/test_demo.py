"""`demo` as a process, away from the checkout."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

COMMAND = sys.executable, "-m", "a2a_proxy"


@contextmanager
def demo(folder, *arguments):
    """However it ends, it leaves no process, file or traceback."""
    with subprocess.Popen(
        [*COMMAND, "demo", *arguments],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
            assert "Traceback" not in process.communicate(timeout=120)[1]
            assert list(folder.iterdir()) == []
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def until(process, text):
    said = ""
    while text not in said:
        line = process.stdout.readline()
        assert line, said + process.stderr.read()
        said += line
    return said


def test_it_tells_the_story_and_exits(tmp_path):
    with demo(tmp_path) as process:
        story = process.stdout.read()

    assert process.returncode == 0
    assert re.findall(r"^   (?:refused|asked) +([A-Z_]+)", story, re.MULTILINE) == [
        "DELEGATION_REQUIRED",
        "SPEND_LIMIT_EXCEEDED",
        "SIGNATURE_INVALID",
        "REPLAYED",
        "TRUST_SCORE_BELOW_THRESHOLD",
        "TASK_NOT_FOUND",
        "TASK_NOT_FOUND",
        "USER_INVALID",
    ]
    assert re.search(r"admitted .* Booked for 0x\w{40}.* The answer is signed", story)
    assert re.findall(r"verified +(\w+): OK", story) == ["planner", "hotels", "payments"]
    assert "Paid for jwt:https://login.example#ann, via <DID of planner>, <DID of hotels>." in story
    assert re.findall(r"(\w+ -> \w+) +ann .* (proved|word of \w+)$", story, re.MULTILINE) == [
        ("ann -> planner", "word of planner"),
        ("planner -> hotels", "proved"),
        ("hotels -> payments", "proved"),
    ]


@pytest.mark.slow
def test_what_keep_offers_works(tmp_path):
    with demo(tmp_path, "--keep") as process:
        offered = until(process, "Ctrl-C")
        with build_opener(ProxyHandler({})).open(
            re.search(r"http://127\.0\.0\.1:\d+/", offered)[0]
        ) as console:
            assert console.headers.get_content_type() == "text/html"
        arguments = shlex.split(re.search(r"a2a-proxy (send .*)", offered)[1])
        sent = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=120)
        assert (sent.returncode, "Hello, did:key:" in sent.stdout) == (0, True), sent.stderr
        os.killpg(process.pid, signal.SIGINT)

    assert process.returncode == 0


@pytest.mark.slow
def test_ctrl_c_in_the_middle(tmp_path):
    with demo(tmp_path) as process:
        until(process, "2. ")
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does


def test_a_reader_that_leaves(tmp_path):
    with demo(tmp_path) as process:
        until(process, "1. ")
        process.stdout.close()
