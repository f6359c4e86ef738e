"""Values and levels are counted in slices, so that refusing a large body takes little memory."""

import json
import tracemalloc

import pytest

from a2a_proxy.wire import strict_json
from a2a_proxy.wire.refusal import Refusal


def test_a_table_with_too_many_values_is_refused_in_less_memory_than_it_has():
    body = b"[" + b'{"name":"value"},' * 500_000 + b"0]"
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match=r"limits\.values"):
            strict_json.check_size(body, 100, 100_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(body)


@pytest.mark.parametrize("size", range(1, 12))
def test_the_counts_do_not_depend_on_where_a_slice_ends(monkeypatch, size):
    monkeypatch.setattr(strict_json, "_SLICE", size)
    body = json.dumps([{'a"[[,': ["\\", "]],{,,"]}, [[1]], '\\"[[[[']).encode()

    strict_json.check_size(body, 3, 8)
    with pytest.raises(Refusal, match=r"limits\.depth"):
        strict_json.check_size(body, 2, 8)
    with pytest.raises(Refusal, match=r"limits\.values"):
        strict_json.check_size(body, 3, 7)
