"""A task's file, as its signer and as others may have written it."""

import io
import random

import pytest

from a2a_proxy.cli.receipts import task_files
from a2a_proxy.receipts.bodies import Body
from a2a_proxy.receipts.conversation import task_file
from a2a_proxy.receipts.conversation.holding import Holding
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.reading import Broken
from tests.receipts.sample import HOTELS, STRANGER, file_of
from tests.receipts.talk import call, changed, chunk, message, send, stream, task, told

RECEIPTS = [
    send(message("größe"), task()),
    stream(chunk("a"), chunk("a")),
    call(b"\xff", b"", binding="HTTP"),
]


def written(receipts=RECEIPTS, signer=HOTELS):
    return list(task_file.written(receipts, {"task": "t"}, 1, [signer]))


def read(file):
    return task_file.read(file, (), KnownKeys(), Holding()).receipts


def broken(file):
    with pytest.raises(Broken) as error:
        task_files.verify(file, "file", (), KnownKeys(), as_json=False)
    return error.value


@pytest.mark.parametrize("piece", [7, task_file.PIECE])
def test_it_gives_back_the_exact_bytes(monkeypatch, piece):
    monkeypatch.setattr(task_file, "PIECE", piece)

    def plain(receipts):
        return [each._replace(bodies=[(body.kind, body.data) for body in each.bodies]) for each in receipts]

    assert plain(read(file_of(written()))) == plain(RECEIPTS)


def test_a_changed_removed_or_added_byte_is_named_by_its_line():
    data, chance = file_of(written()).read(), random.Random(1)
    ends = [place for place, byte in enumerate(data) if byte == 10]
    for place in *ends[:-1], *(end - 1 for end in ends), *chance.sample(range(len(data) - 1), 300):
        for new in b"", bytes([data[place] ^ 1]), b"x" + data[place : place + 1]:
            edited = data[:place] + new + data[place + 1 :]
            assert broken(io.BytesIO(edited)).line == data.count(b"\n", 0, place) + 1


def test_a_removed_added_or_moved_line_is_named():
    lines = written()
    for place in range(1, len(lines)):
        before, line, after = lines[:place], lines[place], lines[place + 1 :]
        edits = {"removed" if after else "cut": after, "added": [b"{}", line, *after]}
        for word, rest in (edits | ({"moved": [*after, line]} if after else {})).items():
            error = broken(file_of(before + rest))
            assert (error.line, word in error.cause) == (place + 1, True)
    assert "added" in broken(file_of([*lines, lines[-1]])).cause


def test_its_signer_cannot_put_words_in_the_callers_mouth():
    true = RECEIPTS[0]
    other = send(message("other"), task())
    swapped = changed(true, bodies=[other.bodies[0], true.bodies[1]])
    rehashed = changed(swapped, request_hash=other.receipt["request_hash"])
    padded = changed(true, bodies=[*true.bodies, Body("event", b"{}")])

    assert "its request was changed" in broken(file_of(written([swapped]))).cause
    assert "`call_proof` does not verify" in broken(file_of(written([rehashed]))).cause
    assert "does not cover" in broken(file_of(written([padded]))).cause


def test_a_stranger_cannot_pass_its_own_word_for_the_recorders():
    unsigned = changed(RECEIPTS[0], call=None, call_proof=None, answer_proof=None)

    [first, *_] = told(*read(file_of(written([unsigned], STRANGER))))

    assert (first["basis"], first["recorded_by"]) == ("only the word of the file's signer", [STRANGER.did])
