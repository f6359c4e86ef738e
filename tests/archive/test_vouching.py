"""What `show --out` signs, and whose keys the readers of an archive or a task's file believe."""

import pytest

from a2a_proxy.archive import packs
from a2a_proxy.archive.body_reader import ERASURE
from a2a_proxy.archive.packs import Item
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.conversation import task_file
from tests.archive.site import Written, append
from tests.archive.test_verification import failures, verdict
from tests.cli.test_receipts import records, run
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, exchange, file_of, identity, plain
from tests.receipts.talk import kept

WEB = "did:web:hotels.example"
NOW, OLD, IMPOSTOR = (identity(number, WEB) for number in (2, 4, 5))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "task.jsonl"


def task_file_of(path, receipt, recorder, signer):
    written = task_file.written([kept(receipt, (), recorder)._replace(absent="erased")], {}, 1, [signer])
    path.write_bytes(file_of(written).read())
    return path


def test_a_did_webs_name_alone_lets_no_other_key_pass_for_the_configs(site, out):
    site.config.write_text(site.config.read_text().replace(HOTELS.did, WEB))
    append(site.folder, Written(IMPOSTOR, callee=WEB).stretch(1, 2), signer=IMPOSTOR)

    for command in ["verify"], ["trace"], ["show", "--task", "task 1", "--out", out]:
        assert IMPOSTOR.key.multibase in site.run(*command, "--signer", WEB, code=1).stderr
    assert not out.exists()
    site.run("show", "--task", "task 1", "--out", out, "--signer", IMPOSTOR.kid)


def test_nothing_is_signed_for_a_did_web_whose_key_is_only_stated(site, out):
    site.archive(plain(task="task 1", callee=HOTELS.did))
    append(site.folder, Written(IMPOSTOR, callee=WEB).stretch(1, 2), signer=IMPOSTOR)

    said = site.run("show", "--task", "task 1", "--out", out, "--signer", WEB, code=1).stderr

    assert (f"{IMPOSTOR.kid} signed" in said, out.exists()) == (True, False)


def test_a_witness_does_not_speak_as_the_agent(site, out):
    true, forged = Written(callee=HOTELS.did), Written(callee=HOTELS.did, state="failed")
    append(site.folder, forged.stretch(1, 5, true.checkpoints[9]), signer=TRAVEL)
    command = "show", "--task", "task 2", "--json", "--signer", TRAVEL.did

    assert {tuple(each["recorded_by"]) for each in records(site.run(*command))} == {(TRAVEL.did,)}
    assert "only the word of" in site.run(*command, "--out", out, code=1).stderr


def test_a_task_file_with_another_key_for_a_did_web_fails_if_its_key_is_given(out):
    task_file_of(out, exchange(callee=IMPOSTOR)[1], IMPOSTOR, STRANGER)

    for command in "verify", "show":
        assert "no key that was given" in run(command, out, "--key", NOW.kid, code=1).stderr


@pytest.mark.parametrize("name", [NOW.kid, NOW.key.did])
def test_a_task_file_vouches_for_its_signers_earlier_key(out, name):
    task_file_of(out, exchange(callee=OLD)[1], OLD, NOW)

    said = records(run("show", out, "--signer", name, "--json"))

    assert said[0]["basis"] == "signed by the caller, countersigned by the agent"


def test_a_stranger_with_a_chain_of_its_own_cannot_erase_the_configs_bodies(site):
    site.call(b"question", b"answer", task="t", callee=HOTELS.did)
    site.archive()
    append(site.folder, Written(STRANGER).stretch(1, 1), signer=STRANGER)
    (pack,) = site.files("*.pack")
    token = lines.sign(STRANGER, ERASURE, {"writer": site.writer.name, "call": 1, "at": 1})
    pack.write_bytes(packs.written(packs.header(pack.read_bytes()), [Item(1, "erased", token.encode())]))

    assert f"erased by {STRANGER.did}" in failures("-c", site.config)[0]
    assert f"erased by {STRANGER.did}" in site.run("show", "--task", "t", code=1).stderr
    assert verdict("-c", site.config, "--signer", STRANGER.did)["bodies"]["erased"] == 1


@pytest.mark.parametrize(
    ("other", "option"),
    [
        ({"caller": "api_key:bob"}, ["--caller", "api_key:ann"]),
        ({"user": "jwt:https://login.example#bob"}, ["--user", "jwt:https://login.example#ann"]),
        ({"peer": STRANGER.did}, ["--party", TRAVEL.did]),
    ],
)
def test_two_conversations_of_one_id_are_not_written_to_one_file(site, out, other, option):
    anns = {"context": "1", "callee": HOTELS.did, "peer": TRAVEL.did, "caller": "api_key:ann"}
    anns["user"] = "jwt:https://login.example#ann"
    site.call(b"question", b"answer", **anns)
    site.call(b"a secret", b"another", **anns | other, request_id="other")
    site.archive()
    command = "show", "--context", "1", "--out", out

    assert option[0] in site.run(*command, code=2).stderr
    assert not out.exists()
    for narrower in option, ["--withhold", "other"]:
        site.run(*command, *narrower)
        assert ("question" in out.read_text(), "a secret" in out.read_text()) == (True, False)
        out.unlink()


def test_a_failure_prints_no_control_character(out):
    closes = [{"caller": {"messages": 0, "hash": "", "close": code}} for code in (1, "\x1b[2J\nOK")]
    sides = [
        each | {"part": "close", "websocket": close} for each, close in zip(exchange(), closes, strict=True)
    ]
    receipts = [
        kept(*each)._replace(absent="erased") for each in zip(sides, ((), ()), (TRAVEL, HOTELS), strict=True)
    ]
    out.write_bytes(file_of(task_file.written(receipts, {}, 1, [STRANGER])).read())

    for command in "verify", "show":
        assert "code \\x1b[2J\\nOK" in run(command, out, code=1).stderr


@pytest.mark.parametrize("command", ["verify", "trace", "replay", "show"])
def test_a_receipt_that_is_nested_too_deeply_is_named(tmp_path, monkeypatch, command):
    deep, dumps = b"[" * 1020 + b"]" * 1020, lines.dumps
    with monkeypatch.context() as patch:
        patch.setattr(lines, "dumps", lambda value: dumps(value).replace(b'"deep"', deep))
        segment = append(tmp_path, Written(callee=HOTELS.did, user="deep").stretch(1, 1))

    options = ["--task", "task 1"] * (command in ("replay", "show"))
    assert "line 2" in run(command, segment, *options, "--json", code=1).stderr
