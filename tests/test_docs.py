"""The manual names all that the product has, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from a2a_proxy.cli.app import COMMANDS
from a2a_proxy.telemetry.metrics import Metrics
from a2a_proxy.wire.refusal import Reason

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs/reference.md").read_text()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def headers():
    source = "".join(path.read_text() for path in ROOT.glob("proxy/**/*.py"))
    return set(re.findall(r'"(Trust-[A-Za-z-]+)"', source))


def metrics():
    names = re.findall(r"^# TYPE (\S+)", Metrics().exposition().decode(), re.MULTILINE)
    return [name for name in names if not name.startswith("a2a_proxy_process_")]


@pytest.mark.parametrize("names", [COMMANDS, Reason, headers(), metrics()], ids=lambda names: min(names))
def test_the_reference_is_complete(names):
    assert [name for name in names if not re.search(f"`{name}[` ]", REFERENCE)] == []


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
