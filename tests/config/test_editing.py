"""Edits of a YAML file change what was asked for, and no other byte."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_proxy.config.editing import Draft, editing
from a2a_proxy.config.errors import ConfigError

NEW = {"did": "b", "n": 5}
ADDED = {
    "block": (
        "# é😀\nl:  # why\n  - did: a   # ours\n    # n: 1\n# end\nz: 1\n",
        "# é😀\nl:  # why\n  - did: a   # ours\n    # n: 1\n  - did: b\n    n: 5\n# end\nz: 1\n",
    ),
    "not indented": ("l:\n- did: a", "l:\n- did: a\n- did: b\n  n: 5\n"),
    "dash alone": ("l:\n -\n   did: a\n", "l:\n -\n   did: a\n - did: b\n   n: 5\n"),
    "literal text": ("l:\n- d: |\n    - x\n\nz: 1\n", "l:\n- d: |\n    - x\n- did: b\n  n: 5\n\nz: 1\n"),
    "inner list": ("l:\n- c:\n  - x\n", "l:\n- c:\n  - x\n- did: b\n  n: 5\n"),
    "alias": ("l:\n- &a {did: a}\n- *a\n", "l:\n- &a {did: a}\n- *a\n- did: b\n  n: 5\n"),
    "empty": ("l: []  # none\n", "l:  # none\n  - did: b\n    n: 5\n"),
    "no value": ("---\nl:\n...\n", "---\nl:\n  - did: b\n    n: 5\n...\n"),
    "missing": ("z: 1\n", "z: 1\nl: [{did: b, n: 5}]\n"),
    "flow": ("l: [{did: a}] # x\n", "l: [{did: a}, {did: b, n: 5}] # x\n"),
    "tall flow": ("l: [\n  {did: a}  # x\n]\n", "l: [\n  {did: a},  # x\n  {did: b, n: 5}\n]\n"),
    "last comma": ("l: [{did: a},]\n", "l: [{did: a}, {did: b, n: 5},]\n"),
    "json": ('{"l": []}', '{"l": [{"did": "b", "n": 5}]}'),
    "tall json": (
        json.dumps({"l": [{"did": "a"}]}, indent=2),
        json.dumps({"l": [{"did": "a"}, NEW]}, indent=2),
    ),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ADDED)
def test_an_item_is_added_in_the_files_own_style(file, form, newline, encoding):
    before, after = (text.replace("\n", newline) for text in ADDED[form])
    draft = Draft(file, before.encode(encoding))
    draft.append(("l",), NEW)
    assert draft.raw == (after if newline in before else ADDED[form][1]).encode(encoding)


@pytest.mark.parametrize(
    "form",
    [
        "block",
        "dash alone",
        "literal text",
        "inner list",
        "alias",
        "empty",
        "flow",
        "tall flow",
        "json",
        "tall json",
    ],
)
def test_removing_it_gives_the_old_text(file, form):
    before, after = ADDED[form]
    draft = Draft(file, after.encode())
    draft.remove(("l", len(draft.data["l"]) - 1))
    assert draft.raw.decode() == before


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("a:\n  k: 'old'  # x\n", "new", "a:\n  k: new  # x\n"),
        ("a:\n  k:  # x\n  z: 1\n", "new", "a:\n  k: new  # x\n  z: 1\n"),
        ("a:\n  k:\n    - old\n  z: 1\n", ["x", "y z"], 'a:\n  k: [x, "y z"]\n  z: 1\n'),
        ("a:\n  z:\n    y: 1\n\nb: 2\n", [], "a:\n  z:\n    y: 1\n  k: []\n\nb: 2\n"),
        ("a: {z: 1}\n", True, "a: {z: 1, k: true}\n"),
        ("b: &b {k: 1}\na:\n  <<: *b\n", 2, "b: &b {k: 1}\na:\n  <<: *b\n  k: 2\n"),
        ("b: ${B}\n", "null", 'b: ${B}\na: {k: "null"}\n'),
        ('{"agents": [], "a": {"e": "\\ud83d\\ude00"}}', "x", '{"agents": [], "a": {"e": "😀", "k": "x"}}'),
    ],
)
def test_a_key_is_set(file, before, value, after):
    draft = Draft(file, before.encode())
    draft.set(("a", "k"), value)
    assert draft.raw.decode() == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:\n  # above\n  k: [x]  # own\n  z: 1\n", "a:\n  # above\n  z: 1\n"),
        ("a:  # x\n  k:\n  - 1\n", "a: {}  # x\n"),
        ("a: {k: 1, z: 2}\n", "a: {z: 2}\n"),
        ("a: {\n  k: 1,\n  z: 2  # x\n}\n", "a: {\n  z: 2  # x\n}\n"),
        ("a: {z: 2}\n", "a: {z: 2}\n"),
    ],
)
def test_a_key_is_removed(file, before, after):
    draft = Draft(file, before.encode())
    draft.remove(("a", "k"))
    assert draft.raw.decode() == after


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text() | st.text("\n\r\x85\u2028\ufeff\x7f\"'\\#:-,[]{}&*!|>%$ a"), st.sampled_from(list(ADDED)))
def test_any_text_stays_one_value(text, form):
    draft = Draft("file.yaml", ADDED[form][0].encode())
    draft.append(("l",), {"name": text})
    assert Draft("file.yaml", draft.raw).data["l"][-1] == {"name": text.strip()}


@pytest.mark.parametrize("text", ["a: &a {k: 1}\nb: *a\n", "a: {k: &k 1}\nb: *k\n"])
def test_a_value_that_is_shared_is_refused(file, text):
    file.write_text(text)
    with pytest.raises(ConfigError, match=r"file.yaml:\d: a.k: .*alias"), editing(file) as draft:
        draft.set(("c",), 1)
        draft.set(("a", "k"), 2)
    assert file.read_text() == text


def test_a_link_and_the_mode_stay(file, tmp_path):
    file.write_text("k: 1\n")
    file.chmod(0o640)
    (link := tmp_path / "link.yaml").symlink_to(file.name)
    with editing(link) as draft:
        draft.set(("k",), 2)
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "k: 2\n", 0o640)
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_editors_take_turns(file):
    def add(number):
        with editing(file) as draft:
            draft.append(("l",), number)

    file.write_text("l: []\n")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert sorted(map(int, Draft(file, file.read_bytes()).data["l"])) == list(range(24))


def test_what_somebody_saves_meanwhile_is_not_lost(file):
    file.write_text("k: 1\n")
    with pytest.raises(ConfigError, match="changed it meanwhile"), editing(file) as draft:
        draft.set(("k",), 2)
        file.write_text("k: 3\n")
    assert file.read_text() == "k: 3\n"
