"""The manual names all that the product has, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from a2a_proxy.cli.app import COMMANDS
from a2a_proxy.telemetry.metrics import Metrics
from a2a_proxy.wire.refusal import Reason

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "proxy/a2a_proxy"
REFERENCE = (ROOT / "docs/reference.md").read_text()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])


def headers():
    source = "".join(path.read_text() for path in SOURCE.rglob("*.py"))
    return set(re.findall(r'"(Trust-[A-Za-z-]+)"', source))


def metrics():
    names = re.findall(r"^# TYPE (\S+)", Metrics().exposition().decode(), re.MULTILINE)
    return [name for name in names if not name.startswith("a2a_proxy_process_")]


@pytest.mark.parametrize("names", [COMMANDS, Reason, headers(), metrics()], ids=lambda names: min(names))
def test_the_reference_is_complete(names):
    assert [name for name in names if not re.search(f"`{name}[` ]", REFERENCE)] == []


def test_troubleshooting_has_one_row_for_each_refusal():
    rows = re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(Reason)


def test_the_readme_lists_every_page():
    index = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in index] == []


def test_the_files_that_contributors_are_sent_to_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", (ROOT / "CONTRIBUTING.md").read_text())
    missing = {name for name in named if not any((top / name).exists() for top in (ROOT, SOURCE))}
    assert missing == {"pipeline/inbound/authn/basic.py"}  # The reader writes this one.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
