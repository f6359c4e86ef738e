"""Forwarding headers and queries, in the spellings that the table test does not try."""

import pytest

from a2a_proxy.wire import headers, query
from a2a_proxy.wire.traffic import Headers


@pytest.mark.parametrize(
    ("name", "claimed", "address", "forwarded"),
    [
        ("X-Forwarded-For", ["192.0.2.7", "", "192.0.2.8"], "::1", "192.0.2.7, 192.0.2.8, ::1"),
        ("Forwarded", ['for="_a\\"b"'], "2001:db8::1", 'for="_a\\"b", for="[2001:db8::1]"'),
        ("Forwarded", ['for=192.0.2.7;by="', 'by="\\"'], "10.0.0.1", "for=10.0.0.1"),
        ("X-Real-IP", ["192.0.2.7", "192.0.2.8"], "10.0.0.1", "10.0.0.1"),
    ],
)
def test_the_real_address_comes_last(name, claimed, address, forwarded):
    sent = Headers([(name.lower(), value) for value in claimed])

    headers.add_client_address(sent, address)

    assert [(key.lower(), value) for key, value in sent.items()] == [(name.lower(), forwarded)]


def test_only_a2as_own_parameters_count_as_no_secret():
    own = ["historyLength=2", "page_size=1&context%49d=c&", "A2A-Version=1.0"]
    others = ["key=x", "historyLength=2&code=x", "historyLength=2;key=x", "s3cret", "=x"]

    assert [text for text in own + others if query.is_only_a2a(text)] == own
