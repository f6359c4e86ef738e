import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from a2a_proxy.cli.app import app
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.connect import open_store
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, exchange, identity, plain, record
from tests.support.redis import RedisServer, free_port

COMMAND = [sys.executable, "-m", "a2a_proxy", "receipts"]


def run(*args, code=0, **options):
    result = CliRunner().invoke(app, ["receipts", *map(str, args)], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


class Side:
    """One proxy's config and store."""

    def __init__(self, folder, name, number, url=None, did=None):
        self.signer = identity(number, did)
        self.config, self.file = folder / f"{name}.yaml", folder / f"{name}.jsonl"
        self.store = url or f"sqlite:///{folder}/{name}.db", uuid.uuid4().hex
        (folder / f"{name}.key").write_text(f"{number:02x}" * 32)
        agent = {"url": "http://127.0.0.1:9", "key_file": f"{name}.key", "did": self.signer.did}
        settings = {"inbound": {"listen": "127.0.0.1:8080"}, "agents": {name: agent}}
        self.config.write_text(json.dumps(settings | {"store": self.store[0], "store_prefix": self.store[1]}))

    def record(self, *receipts):
        async def write():
            store = open_store(*self.store)
            await record(Recorder(store), receipts, self.signer)
            await store.close()

        asyncio.run(write())

    def run(self, *args, **options):
        return run(*args, "-c", self.config, **options)

    def export(self):
        self.file.write_bytes(self.run("export").stdout_bytes)
        return self.file


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(params=["sqlite", "redis"])
def hotels(request, tmp_path):
    return Side(
        tmp_path, "hotels", 2, request.getfixturevalue("redis_url") if request.param == "redis" else None
    )


def test_list_filters_and_limits(hotels):
    assert "No receipts match" in hotels.run("list").stderr
    hotels.record(exchange(task="t1")[1], plain(task="t2", outcome="REPLAYED"), plain(task="t3"))
    assert [r["task"] for r in records(hotels.run("list", "--json"))] == ["t3", "t2", "t1"]
    assert [r["task"] for r in records(hotels.run("list", "--json", "--outcome", "refused"))] == ["t2"]
    assert [r["task"] for r in records(hotels.run("list", "--json", "--task", "t2 "))] == ["t2"]
    assert len(records(hotels.run("list", "--json", "--party", "HOTEL"))) == 3
    assert len(records(hotels.run("list", "--json", "--party", TRAVEL.did[-8:].lower()))) == 1
    assert "No receipts match" in hotels.run("list", "--request", "none").stderr
    assert "newest 2" in hotels.run("list", "-n", 2).stderr
    heading, row = hotels.run("list", "--caller", TRAVEL.did, "--since", "1h").stdout.splitlines()
    assert row.split()[1:] == ["hotels", "from", TRAVEL.did, "SendMessage", "ANSWERED", "(completed)", "t1"]
    assert heading.index("TASK") == row.rindex("t1")
    assert "`since` must be a time" in hotels.run("list", "--since", "soon", code=2).stderr


def test_callers_text_stays_text(hotels):
    text = "[red]\x1b]0;x\x07\r\n\x9b2J\u202e"
    hotels.record(plain(task=text, caller=text, operation=text, state=text))
    for args in ["list"], ["list", "--json"], ["tail", "--no-follow"], ["replay", "--task", text], ["export"]:
        output = hotels.run(*args, color=True).stdout
        assert "[red]" in output
        assert output.replace("\n", "").isprintable()
        assert not any(line.startswith(("\\x9b", "\\u009b")) for line in output.splitlines())


def test_tail_prints_the_newest_then_follows_new_chains(hotels):
    hotels.record(plain(task="old"), plain(task="recent"))
    command = [*COMMAND, "tail", "-n", "1", "--json", "--outcome", "answered", "-c", hotels.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["task"] == "recent"
            hotels.record(plain(task="refused", outcome="REPLAYED"), plain(task="new"))
            assert json.loads(process.stdout.readline())["task"] == "new"
        finally:
            process.terminate()
        assert process.communicate() == (b"", b"")
    assert process.returncode == -signal.SIGTERM


def test_tail_keeps_each_row_under_a_heading_that_fits(tmp_path):
    hotels = Side(tmp_path, "hotels", 2)
    hotels.record(plain(task="t1"))
    with subprocess.Popen(
        [*COMMAND, "tail", "-n", "1", "-c", hotels.config], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            lines = [process.stdout.readline() for _ in range(2)]
            for task, outcome in ("t2", "TRUST_SCORE_BELOW_THRESHOLD"), ("t3", "X" * 60):
                hotels.record(plain(task=task, outcome=outcome))
                while f" {task}" not in lines[-1]:
                    lines.append(process.stdout.readline())
        finally:
            process.terminate()
    heading, first, second, gap, wider, third = lines
    assert heading.index("TASK") == first.rindex("t1") == second.rindex("t2")
    assert gap == "\n" and wider.index("TASK") == third.rindex("t3")


@pytest.mark.parametrize(
    ("command", "option"), [("show", "--task"), ("replay", "--task"), ("trace", "--txn")]
)
def test_an_id_in_place_of_a_file_gets_a_hint(command, option):
    name = str(uuid.uuid4())
    assert f"{option} {name}" in run(command, name, code=2).stderr
    assert option not in run(command, "trail.jsonl", code=2).stderr


def test_verify_prints_who_signed_or_the_first_bad_line(hotels):
    hotels.record(*(exchange()[1] for _ in range(3)))
    file = hotels.export()
    assert f"Signed by {HOTELS.did}: 3 receipts" in run("verify", file, "--signer", f" {HOTELS.did}").stdout
    assert records(run("verify", "-", "--json", input=file.read_bytes()))[0]["receipts"] == 3
    assert f"signed by {HOTELS.did}" in run("verify", file, "--signer", STRANGER.did, code=1).stderr
    file.write_bytes(file.read_bytes().replace(b"ANSWERED", b"REPLAYED", 1))
    failed = run("verify", file, "--json", code=1)
    assert "line 3: receipt 3 of chain" in failed.stderr
    assert records(failed)[0]["line"] == 3


def test_verify_says_what_it_takes_on_trust(tmp_path):
    web = Side(tmp_path, "web", 2, did="did:web:hotels.example.com")
    web.record(plain())
    assert f"--signer '{web.signer.kid}'" in run("verify", web.export(), "--signer", web.signer.did).stdout
    assert "Note" not in run("verify", web.file, "--signer", web.signer.kid).stdout
    web.signer = STRANGER
    web.record(plain())
    assert f"{STRANGER.did} did not sign the manifest" in run("verify", web.export()).stdout


def test_kept_checkpoints_show_what_an_export_lacks(hotels, tmp_path):
    assert "OK: 0 receipts" in run("verify", hotels.export()).stdout
    hotels.record(plain())
    early, kept = hotels.export().rename(tmp_path / "early"), tmp_path / "kept"
    hotels.record(plain())
    kept.write_text("\ufeff" + hotels.run("checkpoint").stdout, encoding="utf-8", newline="\r\n")
    assert "2 kept checkpoints matched" in run("verify", hotels.export(), "--checkpoint", kept).stdout
    for later in kept, hotels.file:
        assert "It is missing" in run("verify", early, "--checkpoint", later, code=1).stderr
    kept.write_text("")
    assert "holds no checkpoint" in run("verify", early, "--checkpoint", kept, code=1).stderr


def test_replay_pairs_the_two_sides(hotels, tmp_path):
    travel = Side(tmp_path, "travel", 1)
    (sent, received), (_, unpaired) = exchange(task="t"), exchange(task="t")
    hotels.record(received, received | {"outcome": "REPLAYED"}, unpaired, exchange()[1])
    travel.record(sent)
    files = travel.export(), hotels.export()
    rows = run("replay", *files, "--task", "t").stdout.splitlines()[1:]
    assert [row.rsplit("  ", 1)[1] for row in rows] == ["both, equal", "receiver", "receiver"]
    assert len(records(hotels.run("replay", "--context", sent["context"], "--json"))) == 2
    assert "No receipt names 'x'" in hotels.run("replay", "--task", "x", code=1).stderr

    sent, received = exchange(task="u")
    hotels.record(received)
    travel.record(sent | {"outcome": "RESPONSE_NOT_VERIFIED", "answer_hash": "other"})
    assert (
        "DIFFERENT answer_hash"
        in run("replay", travel.export(), hotels.export(), "--task", "u", code=1).stdout
    )
    travel.file.write_bytes(travel.file.read_bytes()[:-9])
    assert "travel.jsonl, line 6" in run("replay", *files, "--task", "t", code=1).stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["verify", "missing.jsonl"], "cannot be read"),
        (["verify", "."], "cannot be read"),
        (["verify", "x", "--signer", "hotels"], "must be a DID"),
        (["replay"], "--task ID"),
    ],
)
def test_bad_usage_exits_with_2(args, cause):
    assert cause in run(*args, code=2).stderr


def test_a_store_that_is_down_is_a_refusal(tmp_path):
    side = Side(tmp_path, "hotels", 2, f"redis://127.0.0.1:{free_port()}")
    result = subprocess.run([*COMMAND, "export", "-c", side.config], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("STORE_UNAVAILABLE")


def test_progress_shows_on_a_terminal_and_stays_out_of_the_export(tmp_path):
    def on_terminal(*args):
        ours, theirs = pty.openpty()
        options = {"stdout": subprocess.PIPE, "stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen([*COMMAND, *args], **options) as process, open(ours, "rb", 0) as screen:
            os.close(theirs)
            shown = b""
            with suppress(OSError):  # how a terminal ends
                while more := screen.read(4096):
                    shown += more
            return process.stdout.read(), shown

    side = Side(tmp_path, "hotels", 2)
    side.record(plain())
    export, shown = on_terminal("export", "-c", side.config)
    assert b"Exporting" in shown
    side.file.write_bytes(export)
    verdict, shown = on_terminal("verify", side.file)
    assert b"Verifying" in shown
    assert verdict.startswith(b"OK: 1 receipt in 1 chain")
