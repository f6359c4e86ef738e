"""The fuzz targets hold on their seeds and on a few changes to each, without atheris."""

from importlib import import_module

import pytest

from fuzz import TARGETS
from fuzz.mutation import mutated


@pytest.mark.parametrize("name", [name for name in TARGETS if name != "jsjson"])  # which needs Node.js
def test_a_target_holds(name):
    target = import_module(f"fuzz.{name}")
    seeds = list(target.seeds())

    assert seeds
    for number, seed in enumerate(seeds * 5):
        target.check(mutated(seed, number) or seed)
