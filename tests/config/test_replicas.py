"""The forms of an agent's `url`."""

import pytest

from a2a_proxy.config.advice import warnings
from a2a_proxy.config.replicas import replica_name
from tests.config.folder import config, faults, loads


def with_url(url, more=""):
    return config(more).replace("http://127.0.0.1:9000", url)


@pytest.mark.parametrize(
    ("written", "urls", "has_replicas"),
    [
        ("http://a:1", ("http://a:1",), False),
        ("[http://a:1]", ("http://a:1",), True),
        ("\n      - HTTP://a:1/x \n      - https://b", ("http://a:1/x", "https://b"), True),
        ("dns+http://pods:9000/a2a", ("http://pods:9000/a2a",), True),
        ("DNS+HTTPS://pods:443", ("https://pods:443",), True),
    ],
)
def test_each_form(tmp_path, written, urls, has_replicas):
    agent = loads(tmp_path, with_url(written)).config.agents["a"]
    assert (agent.urls, agent.has_replicas) == (urls, has_replicas)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("[]", "the list has 0 URLs; give it one for each replica"),
        ("[http://a, http://b, 'http://A.:80/']", "entry 3: it is the same replica as entry 1"),
        ("[http://a:1, dns+http://b:1]", "entry 2: a dns+ URL stands alone"),
        ("[http://a:1, b:1]", "entry 2: expected an http:// or https:// URL"),
        ("[http://a:1, [http://b:1]]", "entry 2: expected a URL, not a list"),
        ("[http://a:1, '']", "entry 2: has no value"),
        ("{a: b}", "expected a URL, not a mapping"),
        ("http://a:1, http://b:1", "write several URLs as a list in brackets"),
        ("dns+http://pods", "needs the port on which the replicas themselves listen"),
        ("dns://pods:9000", "expected dns+http://NAME:PORT"),
        ("dns+http://pods:9000?a=b", "the URL must have no ?query"),
        ("[http://a:1, http://127.0.0.1:8080]", "is this proxy's own address"),
    ],
)
def test_a_bad_value_is_named(tmp_path, written, message):
    [fault] = faults(tmp_path, with_url(written))
    assert fault.startswith(f"4: agents.a.url: {message}")


def test_a_shared_store_with_one_url_is_warned_of(tmp_path):
    for url, is_warned in (("http://a:1", True), ("[http://a:1]", False)):
        found = warnings(loads(tmp_path, with_url(url, "shared_task_store: true")))
        assert any("shared_task_store: does nothing" in each for each in found) is is_warned


def test_a_replica_keeps_its_name_from_a_list_to_dns():
    assert replica_name("http://[fd00::1]:9000/a/") == replica_name("https://pods:9000/a", "fd00::1")
    assert replica_name("https://pods:9000/a", "fd00::1") == "[fd00::1]:9000/a"
