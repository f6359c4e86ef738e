import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "vectors"


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def each(cases):
    return pytest.mark.parametrize(
        "case", cases, ids=[case.get("name", str(n)) for n, case in enumerate(cases)]
    )


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


JUNK = [None, True, 0, -1, 1.5, float("nan"), float("inf"), 10**5000, "", "x", "\ud800", [], {}, nested(1020)]
