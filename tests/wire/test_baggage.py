"""The handle's member of `baggage`, judged by OpenTelemetry's own propagator."""

import pytest
from multidict import CIMultiDict
from opentelemetry.baggage import get_all
from opentelemetry.baggage.propagation import W3CBaggagePropagator

from a2a_proxy.wire import baggage
from a2a_proxy.wire.traffic import sort_headers


def extracted(text):
    return dict(get_all(W3CBaggagePropagator().extract({"baggage": text})))


@pytest.mark.parametrize(
    "key", ["trust-context", "Trust-Context", "%74rust%2dcontext", "+trust-context%20", "\ttrust-context "]
)
def test_every_spelling_is_set_apart(key):
    headers, trust = sort_headers([("Baggage", f"a=1 ;p, {key}=x;q ,b=%2C"), ("baggage", f"{key}=y")])
    assert (list(headers.items()), trust) == ([("Baggage", "a=1 ;p,b=%2C")], {"Trust-Context": "x,y"})


@pytest.mark.parametrize(
    "text", ["", " a = b ,, c;d=%zz ", "x=trust-context", "a=b;trust-context=c", "trust-contexts=1"]
)
def test_other_members_pass_as_they_are(text):
    assert sort_headers([("baggage", text)]) == (CIMultiDict(baggage=text), {})


def test_it_comes_first_in_the_first_header():
    headers = CIMultiDict([("baggage", "a=1 ; p"), ("baggage", "b=2")])
    baggage.put(headers, "h")
    assert headers.getall("baggage") == ["trust-context=h,a=1 ; p", "b=2"]


@pytest.mark.parametrize(
    ("members", "kept"),
    [
        ([f"k{n}=v" for n in range(179)], 179),
        ([f"k{n}=v" for n in range(500)], 179),
        (["a=" + "x" * 4086, "b=" + "x" * 4085], 2),
        (["a=" + "x" * 4086, "b=" + "x" * 4086], 1),
        (["a=" + "x" * 9000], 0),
        (["a=" + "é" * 4090], 0),
    ],
)
def test_a_caller_cannot_push_it_out(members, kept):
    headers = CIMultiDict(baggage=",".join(members))
    baggage.put(headers, "h")
    assert headers["baggage"] == ",".join(["trust-context=h", *members[:kept]])
    assert extracted(headers["baggage"])["trust-context"] == "h"
