"""Each rule and each promise holds on every path and binding. `pytest -rs` says why a cell is skipped.

The rows are in the other files of this folder. A new rule or promise fails here until it has one.
"""

import re
from importlib import import_module
from itertools import product
from pathlib import Path

import pytest

from a2a_proxy.policy import callers, targets
from tests.e2e.matrix.deployment import Deployment
from tests.e2e.matrix.table import BINDINGS, PATHS, ROWS

for file in sorted(Path(__file__).parent.glob("*.py")):
    if not file.stem.startswith("test_"):
        import_module(f"tests.e2e.matrix.{file.stem}")


def sample(row, offset):
    """Returns a few cells that have each of the row's paths and bindings. The others are marked as slow."""

    def is_off_diagonal(cell):
        return (PATHS.index(cell[0]) - BINDINGS.index(cell[1]) - offset) % len(PATHS) != 0

    chosen, covered = set(), set()
    for cell in sorted(product(PATHS, BINDINGS), key=is_off_diagonal):
        if not (row.why_not(*cell) or covered.issuperset(cell)):
            chosen.add(cell)
            covered.update(cell)
    return chosen


def cells():
    for offset, row in enumerate(ROWS):
        quick = sample(row, offset)
        for path, binding in product(PATHS, BINDINGS):
            marks = [] if (path, binding) in quick else [pytest.mark.slow]
            marks += [pytest.mark.skip(reason=why)] if (why := row.why_not(path, binding)) else []
            yield pytest.param(row, path, binding, id=f"{row.name} | {path} | {binding}", marks=marks)


@pytest.mark.parametrize(("row", "path", "binding"), list(cells()))
async def test_cell(start, tmp_path_factory, row, path, binding):
    await row.check(Deployment(start, tmp_path_factory.mktemp("cell"), path, binding))


def test_every_rule_and_promise_has_a_row():
    security = (Path(__file__).parents[3] / "docs/security.md").read_text()
    promised = re.findall(r"^\| \*\*([^.*]+)\.\*\*", security, re.MULTILINE)
    rules = [name for name, *_ in (*callers.RULES, *targets.LIST_RULES, *targets.RECORD_RULES)]

    assert len(promised) >= 9
    assert {*promised, *rules} - {row.name.partition(":")[0] for row in ROWS} == set()
