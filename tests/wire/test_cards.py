"""The interfaces that a card lists, where each is served, and where its calls go."""

import json

import pytest
from yarl import URL

from a2a_proxy.wire import card_rewriting, cards, interfaces
from a2a_proxy.wire.cards import Listed
from a2a_proxy.wire.traffic import Binding
from tests.wire.calls import RECORDED

PUBLIC = "https://agents.example.com/pub/cal"
RPC, REST, GRPC = Binding.JSONRPC, Binding.REST, Binding.GRPC


def moved(card, prefer=(), drop=None):
    def move(listed):
        return None if listed.binding is drop else listed._replace(url=f"new {listed.binding}")

    return card_rewriting.relocated(cards.tidied(card), move, prefer)


def entry(binding, version="1.0"):
    return {"url": "old", "protocolBinding": binding, "protocolVersion": version}


@pytest.mark.parametrize("recorded", RECORDED["cards"], ids=lambda recorded: recorded["server"])
def test_the_official_servers_cards_move_whole(recorded):
    card = json.loads(recorded["response"]["body"])

    new = card_rewriting.without_hosts(moved(card), {recorded["request"]["headers"]["Host"]}, PUBLIC)

    assert "127.0.0.1" not in json.dumps(new)
    assert [each[:2] for each in cards.interfaces(new)] == [each[:2] for each in cards.interfaces(card)] != []
    assert new["skills"] == card["skills"]


def test_interfaces_that_are_not_proxied_are_dropped_with_the_signatures():
    others = [entry("WEBSOCKET"), entry("JSONRPC", "2.0"), entry("GRPC"), {"url": 1}, "old"]

    new = moved({"supportedInterfaces": [*others, entry("JSONRPC")], "signatures": [{}]}, drop=GRPC)

    assert new == {"supportedInterfaces": [entry("JSONRPC") | {"url": "new JSONRPC"}]}


def test_the_next_interface_replaces_a_main_one_that_is_dropped():
    more = [{"url": "old", "transport": "HTTP+JSON"}]

    new = moved({"url": "old", "preferredTransport": "GRPC", "additionalInterfaces": more}, drop=GRPC)

    assert (new["url"], new["preferredTransport"]) == ("new HTTP+JSON", "HTTP+JSON")


def test_prefer_reorders_both_versions_fields():
    card = {
        "url": "old",
        "additionalInterfaces": [{"url": "old", "transport": "GRPC"}],
        "supportedInterfaces": [entry("JSONRPC"), entry("GRPC")],
    }

    new = moved(card, prefer=("GRPC",))

    assert (new["url"], new["preferredTransport"]) == ("new GRPC", "GRPC")
    assert [each.binding for each in cards.interfaces(new)] == [GRPC, RPC, GRPC, RPC]


@pytest.mark.parametrize("twin", [{}, {"supportedInterfaces": [entry("JSONRPC")]}])
def test_snake_case_fields_cannot_carry_a_url_past_the_proxy(twin):
    new = moved({"supported_interfaces": [{"url": "old", "protocol_binding": "JSONRPC"}], **twin})

    assert "old" not in json.dumps(new)
    assert cards.interfaces(new) == [Listed(RPC, "1.0", "new JSONRPC")]


@pytest.mark.parametrize(
    ("agent", "listed", "served", "upstream"),
    [
        ("http://cal/svc/cal", "http://cal/svc/cal/", "/", "http://cal/svc/cal/"),
        ("http://cal/svc/cal/", "http://cal/svc/cal", "", "http://cal/svc/cal"),
        ("http://cal/svc/cal", "http://cal/svc/calendar", "/svc/calendar", "http://cal/svc/calendar"),
        ("http://cal:9000", "http://0.0.0.0:8000/rpc", "/rpc", "http://cal:9000/rpc"),
        ("http://cal:9000", "https://elsewhere.example/rpc", "/rpc", "http://cal:9000/rpc"),
        ("http://cal:9000", "http://[::1]:9000", "", "http://cal:9000/"),
        ("http://cal:9000", "http://cal:9000/a%20b?key=1", "/a%20b?key=1", "http://cal:9000/a%20b"),
        ("http://cal:9000/svc", PUBLIC + "/rpc", "/rpc", "http://cal:9000/svc/rpc"),
    ],
)
def test_an_own_agents_interface(agent, listed, served, upstream):
    [found] = interfaces.of_own_agent([Listed(RPC, "1.0", listed)], URL(agent), PUBLIC).values()

    assert (interfaces.public_url(found, PUBLIC), str(found.upstream)) == (PUBLIC + served, upstream)


@pytest.mark.parametrize("listed", ["localhost:50051", "[::]:50051", "grpc://x:50051", "dns:///x:50051"])
def test_an_own_agents_grpc_port_is_on_its_host(listed):
    [found] = interfaces.of_own_agent([Listed(GRPC, "1.0", listed)], URL("http://cal:9000"), PUBLIC).values()

    assert found.upstream == URL("http://cal:50051")


@pytest.mark.parametrize(
    ("binding", "listed", "trusted"),
    [
        (RPC, "https://peer.example/rpc", True),
        (RPC, "https://peer.example:8443/rpc", False),
        (RPC, "http://peer.example/rpc", False),
        (RPC, "https://peer.example@other.example/rpc", False),
        (GRPC, "peer.example:8443", True),
        (GRPC, "other.example:8443", False),
    ],
)
def test_a_trusted_url_lends_its_trust_only_to_its_origin(binding, listed, trusted):
    [found] = interfaces.of_peer([Listed(binding, "1.0", listed)], URL("https://peer.example"), True).values()

    assert found.trusted is trusted


@pytest.mark.parametrize("url", ["file:///etc/hosts", "http://", "http://[", "http://a:99999", "http://a\n/"])
def test_an_unusable_url_is_no_interface(url):
    assert interfaces.of_peer([Listed(RPC, "1.0", url)], URL("https://peer.example"), True) == {}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("POST /rpc", (RPC, "")),
        ("POST /rpc/", (RPC, "")),
        ("POST /api/message:send", (REST, "/message:send")),
        ("GET /api/v2/tasks", (REST, "/tasks")),
        ("GET /rpc", None),
        ("POST /rpc/admin", None),
        ("GET /apix/tasks", None),
    ],
)
def test_locate(line, expected):
    suffixes = [(RPC, "/rpc"), (REST, "/api/"), (REST, "/api/v2"), (GRPC, "")]
    known = [interfaces.Interface(binding, "1.0", suffix, URL(), True) for binding, suffix in suffixes]
    method, path = line.split()

    found = interfaces.locate(known, method, path, "1.0")

    assert (found and (found.binding, interfaces.remainder(found, path))) == expected


@pytest.mark.parametrize(
    ("binding", "tenants", "kept"),
    [(RPC, ["open"], False), (RPC, ["open", ""], True), (GRPC, ["open"], False), (GRPC, ["/hotels"], True)],
)
def test_0_3_is_dropped_where_it_would_reach_another_tenant(binding, tenants, kept):
    url = "https://peer.example"
    old, elsewhere = Listed(binding, "0.3", url), Listed(binding, "0.3", url + ":8443")
    listed = [*(Listed(binding, "1.0", url, tenant) for tenant in tenants), old, elsewhere]

    found = interfaces.of_peer(listed, URL(url), True)

    assert (old in found, elsewhere in found) == (kept, True)


@pytest.mark.parametrize(
    ("binding", "version", "expected"),
    [
        ("REST", "v1.0", ("HTTP+JSON", "1.0")),
        ("http_json", 1, ("HTTP+JSON", "1.0")),
        ("JSON-RPC 2.0", 0.3, ("JSONRPC", "0.3")),
        ("TRANSPORT_PROTOCOL_JSONRPC", "1.0.0-rc1", ("JSONRPC", "1.0")),
        ("gRPC", "0.3.0", ("GRPC", "0.3.0")),
        (None, None, ("JSONRPC", "1.0")),
    ],
)
def test_an_interface_is_served_as_official_clients_spell_it(binding, version, expected):
    new = moved(
        {"url": "old", "preferredTransport": binding, "supportedInterfaces": [entry(binding, version)]}
    )

    [served] = new["supportedInterfaces"]
    assert (served["protocolBinding"], served["protocolVersion"]) == expected
    assert new.get("preferredTransport", "JSONRPC") == expected[0]
