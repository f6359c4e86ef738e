"""Agent cards. No interface keeps its old URL, and what is signed verifies."""

import json
from collections.abc import Iterator

import orjson
from yarl import URL

from a2a_proxy.crypto.cards import is_signed_by, signed
from a2a_proxy.wire import card_rewriting, cards, interfaces
from fuzz.jws import ALICE
from fuzz.requests import RECORDED

PUBLIC, AGENT = "https://proxy.example/a", URL("http://127.0.0.1:18201")


def seeds() -> Iterator[bytes]:
    return (card["response"]["body"].encode() for card in json.loads(RECORDED.read_text())["cards"])


def check(data: bytes) -> None:
    try:
        card = cards.tidied(orjson.loads(data))
    except ValueError:
        return
    listed = cards.interfaces(card)
    own = interfaces.of_own_agent(listed, AGENT, PUBLIC)
    assert all(each.upstream.host == AGENT.host for each in own.values())
    assert all(
        i.upstream.host == AGENT.host for i in interfaces.of_peer(listed, AGENT, True).values() if i.trusted
    )

    def move(entry: cards.Listed) -> cards.Listed | None:
        return entry._replace(url=interfaces.public_url(own[entry], PUBLIC)) if entry in own else None

    moved = card_rewriting.relocated(card, move)
    for entry in (moved, *moved.get("supportedInterfaces", ()), *moved.get("additionalInterfaces", ())):
        assert entry.get("url", PUBLIC).startswith(PUBLIC)
    served = signed(card_rewriting.without_hosts(moved, {AGENT.raw_authority}, PUBLIC), ALICE)
    assert is_signed_by(orjson.loads(json.dumps(served)), [ALICE.key.public])
