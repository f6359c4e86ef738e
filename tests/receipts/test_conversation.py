"""What a conversation makes of awkward, repeated and dishonest bodies."""

import json
import random

import pytest

from a2a_proxy.crypto import envelope
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline.proofs import envelope_evidence
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.bodies import Body
from a2a_proxy.receipts.conversation import calls, disclosure, display, folding, parts
from a2a_proxy.receipts.conversation.holding import Holding, TooLong
from a2a_proxy.receipts.known_keys import KnownKeys
from tests.receipts.sample import STRANGER, TRAVEL
from tests.receipts.talk import (
    artifact,
    call,
    changed,
    chunk,
    encoded,
    message,
    poll,
    send,
    stream,
    task,
    told,
)

JUNK = [None, True, -1, 2**62, 1.5, "", "é\n", [], [[]], [{}], {}, {"hash": 1}, {"caller": {}}, {"text": 1}]


def texts(found, kind):
    return [[part.get("text") for part in each["parts"]] for each in found if each["kind"] == kind]


def printed(*kept, width=0):
    receipts = calls.checked(kept, KnownKeys())
    return list(display.as_text(calls.conversation(receipts), receipts, width))


def test_a_thousand_polls_are_one_line_and_the_start_is_kept():
    asked = message("hello")
    found = told(send(asked, task("WORKING")), *(poll(task("WORKING", history=[asked])) for _ in range(1000)))

    assert [(each["title"], each.get("times")) for each in found] == [
        *(("message", None), ("state: working", None), ("GetTask", 1000))
    ]


def test_a_message_that_only_the_agent_quotes_is_not_called_the_callers():
    found = told(send(message("pay 100"), task(history=[message("pay 900")])))

    assert [(each["verdict"], each["parts"][0]["text"], each.get("notes")) for each in found[:2]] == [
        ("signed", "pay 100", None),
        ("quoted", "pay 900", ["it differs from what the caller sent with this id"]),
    ]


def test_a_request_that_is_recorded_after_a_poll_takes_the_place_of_its_copy():
    asked = message({"data": {"b": 1, "a": 2}})
    copy = message({"data": {"a": 2.0, "b": 1.0}})

    found = told(poll(task("WORKING", history=[copy])), send(asked, task()))

    assert [(each["verdict"], each["parts"]) for each in found if each["kind"] == "message"] == [
        ("signed", [{"kind": "data", "text": '{"b":1,"a":2}'}])
    ]


def test_two_agents_tasks_of_one_id_are_kept_apart_and_told_of():
    ours = send(message("hello"), task())
    unsigned = dict.fromkeys(("call", "call_proof", "answer_proof"))
    theirs = changed(ours, STRANGER, callee=STRANGER.did, **unsigned)

    assert [each["title"] for each in told(ours, theirs)] == ["message", "state: completed"] * 2
    assert "2 agents" in disclosure.mixture([ours, theirs])


def test_it_says_for_whom():
    kept = send(message("hello"), task(), user="jwt:https://login.example#ann")

    assert "-> hotels for ann  message" in printed(kept)[1]
    assert {each["user"] for each in told(kept)} == {"jwt:https://login.example#ann"}


def test_a_role_does_not_make_a_caller_the_agent():
    [first, *_] = told(send(message("I confirm", role="ROLE_AGENT"), task()))

    assert (first["role"], first["from"]) == ("caller", TRAVEL.did)


@pytest.mark.parametrize(
    ("receipts", "expected"),
    [
        ([stream(chunk("a", False), chunk("a"), chunk("b")) for _ in range(2)], [["aab"]]),
        ([poll(task(artifacts=[artifact(*"ab"[:n])])) for n in (1, 2, 2)], [["a", "b"]]),
        ([poll(task(artifacts=[artifact(text)])) for text in "aba"], [["a"], ["b"], ["a"]]),
        ([stream({"task": task("WORKING", artifacts=[artifact("a")])}, chunk("b"))], [["ab"]]),
        ([stream(chunk("b"), chunk("c")), stream(chunk("a", False), chunk("b"), chunk("c"))], [["abc"]]),
        ([stream(chunk("draft", False), chunk("final", False))], [["draft"], ["final"]]),
    ],
    ids=["two streams", "growing", "changed back", "subscribed", "joined late", "replaced"],
)
def test_an_artifact_is_shown_once_for_each_content(receipts, expected):
    assert texts(told(*receipts), "artifact") == expected


def test_an_answer_of_another_call_is_not_called_signed():
    one, other = send(message("sell?"), task("REJECTED")), send(message("wait?"), task())
    answer = {name: other.receipt[name] for name in ("answer_hash", "answer_proof")}
    bodies = [one.bodies[0], other.bodies[1]]

    assert [each["verdict"] for each in told(changed(one, bodies=bodies, **answer))] == ["false"]
    untied = told(changed(one, TRAVEL, bodies, **answer, action="a2a_send", call=None))
    assert [each["basis"] for each in untied] == [
        "signed by the caller",
        "only the word of the caller's proxy",
    ]


def test_a_recorder_cannot_change_a_signed_message_or_speak_for_another():
    true, false = send(message("pay 100"), task()), encoded({"message": message("pay 900")})
    rehashed = changed(true, bodies=[Body("request", false), true.bodies[1]], request_hash=digest(false))

    for forged in rehashed, changed(true, STRANGER):
        assert [each["kind"] for each in told(forged)] == ["fault"]


def test_two_sides_that_differ_are_a_fault():
    ours = send(message("hello"), task())
    answer = encoded({"task": task("FAILED")})
    theirs = changed(ours, TRAVEL, action="a2a_send")
    ours = changed(
        ours, bodies=[ours.bodies[0], Body("answer", answer)], answer_hash=digest(answer), answer_proof=None
    )

    assert texts(told(ours, theirs), "fault") == [["the two sides recorded a different `answer_hash`"]]


@pytest.mark.parametrize(("sent", "verdict"), [("pay 100", "envelope"), ("pay 900", "false")])
def test_an_envelope_is_checked_against_the_parts(sent, verdict):
    signed = envelope.parts_digest(message("pay 100")["parts"])
    sealed = envelope.sign(TRAVEL, "m1", signed, 2e12)
    evidence = envelope_evidence(sealed, sealed.signed_text(signed))

    found = told(send(message(sent), task(), **evidence, call_proof=None, answer_proof=None))

    assert (found[0]["verdict"], "pay 900" in str(found)) == (verdict, False)


HOSTILE = "x\n2026-01-01T00:00:00.000Z  a -> b\r\x1b[2J\x9b\u202e\u2028\x85\ud800" + " [signed] 界" * 30


@pytest.mark.parametrize("width", [0, 40])
def test_no_strangers_text_starts_a_line_or_steers_the_terminal(width):
    name = HOSTILE.replace("\ud800", "")
    file = {"raw": "AA==", "filename": HOSTILE, "mediaType": HOSTILE}
    said = message(HOSTILE, {"data": {HOSTILE: HOSTILE}}, file, {"url": HOSTILE}, {"odd": HOSTILE}, id=name)
    receipts = [
        send(said, task(id=name, artifacts=[artifact(HOSTILE, name=name)]), user=name, agent=name, peer=name),
        call(b"", {"error": {"message": HOSTILE}}, operation="GetTask", status=500),
        call(name.encode(), b"", operation=name, outcome=name, detail=name, rule=name),
    ]

    rows = printed(*receipts, width=width)

    body = rows[: rows.index("")]
    assert all(row.isprintable() for row in rows)
    assert all(row.startswith(("  ", "Task ", "1970-")) for row in body)
    assert sum(row.startswith("1970-") for row in body) == len(told(*receipts))
    assert not width or max(len(row) + row.count("界") for row in rows) <= width
    assert json.loads(lines.dumps(told(*receipts)))


def test_junk_in_any_place_of_a_body_or_a_receipt_is_shown_or_named():
    chance = random.Random(1)

    def spoiled(value):
        if not (value and isinstance(value, dict | list)) or chance.random() < 0.2:
            return chance.choice(JUNK)
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = spoiled(value[key])
        return value

    said = message("a", {"data": {"b": 1}}, {"raw": "AA==", "filename": "c"})
    answer = task(history=[said], artifacts=[artifact("d", name="e")])
    answer["status"] |= {"message": message("f"), "timestamp": "2026-01-01T00:00:00Z"}
    for _ in range(300):
        true = call(spoiled({"message": said}), events=[spoiled({"task": answer}), spoiled(chunk("g"))])
        field = chance.choice([*true.receipt, "websocket", "error", "detail", "final_status", "bodies"])
        junk = true._replace(receipt=true.receipt | {field: chance.choice(JUNK)} | {"at": 1, "seq": 1})
        for each in true, junk:
            assert printed(each) and lines.dumps(told(each))


def test_polls_of_a_large_task_are_held_once_and_other_bodies_up_to_a_limit():
    holding, chance = Holding(), random.Random(1)
    history = chance.randbytes(1 << 20)
    polls = [holding.body("answer", holding.blocks(b'{"id":%d,%b' % (n, history))) for n in range(60)]
    assert polls[-1].data == b'{"id":59,' + history

    with pytest.raises(TooLong, match="28 MiB"):
        holding.blocks(chance.randbytes(27 << 20))


def test_what_is_not_a2a_is_shown_as_it_is():
    [_, answer] = told(call(b"", b"<html>Bad gateway</html>", operation="GetTask"))

    assert (answer["kind"], answer["parts"][0]["text"]) == ("body", "<html>Bad gateway</html>")


def test_a_body_of_too_many_values_is_not_parsed_and_a_text_of_as_many_commas_is():
    many, commas = (told(send(message(part), task()))[0] for part in ({"data": [0] * 100_001}, "," * 100_001))

    assert (many["kind"], many["notes"], commas["kind"]) == (
        "body",
        ["it is too large to be read as A2A"],
        "message",
    )


def test_a_long_text_is_cut_and_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TEXT", 4)
    assert told(send(message("abcdef"), task()))[0]["parts"] == [{"kind": "text", "text": "abcd", "cut": 2}]

    monkeypatch.setattr(folding, "MAX_SHOWN", 1 << 20)
    with pytest.raises(TooLong, match="1 MiB"):
        told(stream(*({"message": message("a", id=f"m{n}")} for n in range(2000))))
