"""`peer add`, `peer list` and `peer remove`, against cards that the test serves."""

import asyncio
import json

import pytest
import yaml
from aiohttp import web

from a2a_proxy.config.errors import ConfigError
from a2a_proxy.config.registry_file import load_registry
from a2a_proxy.crypto.cards import signed
from a2a_proxy.crypto.did import document
from a2a_proxy.wire.cards import EXTENSION
from tests.config.command import run
from tests.support.names import identity
from tests.support.ports import free_port
from tests.support.registry import Registry
from tests.support.stub import Stub

BOB, CAROL, MALLORY = (identity(name).did for name in ("bob", "carol", "mallory"))
REGISTRY = f"""\
# Our partners.
agents:
  - did: {BOB}   # since May
    name: Rooms
    url: https://rooms.example.com
    capabilities: [book]
"""


class Partner(Stub):
    """Serves a card that carol signed, and the document of its own did:web."""

    def __init__(self):
        super().__init__(
            lambda _: web.json_response(document(self.web_did, identity("carol").key.public, ""))
        )
        self.web_did = f"did:web:127.0.0.1%3A{self.port}"
        self._plain = self.card | {"name": "Tide Tables", "skills": [{"id": "tides"}]}
        self.show()

    def show(self, did=CAROL, signer="carol", names_it=True, **fields):
        named = {"capabilities": {"extensions": [{"uri": EXTENSION, "params": {"did": did}}]}}
        card = self._plain | (named if names_it else {}) | fields
        self.card = signed(card, identity(signer, did)) if signer else card


class Folder:
    def __init__(self, path):
        self.config, self.registry = path / "a2a-proxy.yaml", path / "registry.yaml"
        run("keygen", path / "own.key")
        self.registry.write_text(REGISTRY)
        self.configure()

    def configure(self, agent=(), **sections):
        own = {"url": "http://127.0.0.1:1", "key_file": "own.key", "targets": {}, **dict(agent)}
        usual = {"registry": {"file": "registry.yaml"}, "network": {"allow": "127.0.0.1"}}
        config = {"inbound": {"listen": "127.0.0.1:2"}, "agents": {"own": own}} | usual | sections
        self.config.write_text(yaml.safe_dump(config))

    async def peer(self, *arguments):
        return await asyncio.to_thread(run, "peer", *arguments, "-c", self.config)

    async def adds(self, *arguments):
        result = await self.peer("add", *arguments)
        assert result.exit_code == 0, result.output
        return result

    async def refuses(self, *arguments, code=1):
        before = self.registry.read_bytes()
        result = await self.peer(*arguments)
        assert (result.exit_code, self.registry.read_bytes()) == (code, before), result.output
        return result.stderr

    @property
    def last(self):
        return load_registry(self.registry)[-1]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
async def partner(start):
    return await start(Partner())


async def test_a_signed_card_is_added_once_and_removed_again(folder, partner):
    result = await folder.adds(partner.url, "--trust", "80")
    entry = f"  - did: {CAROL}\n    name: tide-tables\n    url: {partner.url}\n    trust_score: 80\n"
    assert folder.registry.read_text() == (added := f"{REGISTRY}{entry}    capabilities: [tides]\n")
    assert CAROL in result.stdout and "another channel" in result.stdout and not result.stderr

    partner.show(name="Renamed", skills=[{"id": "more"}])
    for url in (partner.url + "/", partner.url[7:], partner.url + "/.well-known/agent-card.json"):
        assert "Already in" in (await folder.adds(url)).stdout
    assert folder.registry.read_text() == added

    await folder.adds(partner.url, "--trust", "0")
    assert folder.registry.read_text() == added.replace("score: 80", "score: 0")
    await folder.peer("remove", CAROL)
    assert folder.registry.read_text() == REGISTRY


async def test_a_did_web_is_verified_by_its_document_within_the_address_guard(folder, partner):
    partner.show(partner.web_did)
    folder.configure(network={})
    assert "network.allow" in await folder.refuses("add", partner.url)
    assert partner.seen == []
    folder.configure()
    await folder.adds(partner.url)
    assert folder.last.did == partner.web_did


async def test_a_card_may_name_its_did_only_in_its_signature(folder, partner):
    partner.show(names_it=False)
    await folder.adds(partner.url)
    assert folder.last.did == CAROL


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"signer": None}, "is not signed"),
        ({"signer": None, "names_it": False}, "is not signed"),
        ({"signer": None, "names_it": False, "signatures": [{"protected": 7}]}, "names no DID"),
        ({"signer": "mallory"}, "is not signed by that DID"),
    ],
)
async def test_a_card_that_proves_nothing_needs_the_did(folder, partner, card, cause):
    partner.show(**card)
    assert cause in await folder.refuses("add", partner.url)
    result = await folder.adds(partner.url, "--did", CAROL)
    assert (folder.last.did, folder.last.url) == (CAROL, partner.url)
    assert "not verified" in result.stdout and "rests on the DID that you gave" in result.stderr


@pytest.mark.parametrize("is_web", [True, False])
async def test_a_copy_of_anothers_signed_card_needs_the_did(folder, partner, start, is_web):
    partner.show(did := partner.web_did if is_web else CAROL)
    copy = await start(Partner())
    copy.card = partner.card
    assert ("another DID" if is_web else "may be a copy") in await folder.refuses("add", copy.url)
    await folder.adds(copy.url, "--did", did)
    assert (folder.last.did, folder.last.url) == (did, copy.url)


@pytest.mark.parametrize(("other", "cause"), [(BOB, "and also"), ("\x1b[2J", r"gives '\x1b[2J' as its DID")])
async def test_a_card_that_names_two_dids_needs_the_did(folder, partner, other, cause):
    partner.show(aletheiaExtensions={"did": other})
    assert cause in await folder.refuses("add", partner.url)
    result = await folder.adds(partner.url, "--did", CAROL)
    assert folder.last.did == CAROL and result.output.replace("\n", "").isprintable()


async def test_a_given_did_wins_over_the_cards_and_takes_nothing_from_it(folder, partner):
    result = await folder.adds(partner.url, "--did", MALLORY)
    assert folder.registry.read_text() == f"{REGISTRY}  - did: {MALLORY}\n    url: {partner.url}\n"
    assert f"names {CAROL}, and not {MALLORY}" in result.stderr and "are refused" in result.stderr
    assert "not verified" in result.stdout


async def test_an_entry_never_moves_to_the_card_of_another_did(folder, partner):
    assert f"names {CAROL}, and not {BOB}" in await folder.refuses("add", partner.url, "--did", BOB)


async def test_an_entry_moves_only_with_its_did_and_keeps_the_rest(folder, partner):
    folder.registry.write_text(before := REGISTRY + "    status: suspended\n")
    partner.show(BOB, "bob")
    assert "is registered at https://rooms.example.com" in await folder.refuses("add", partner.url)
    result = await folder.adds(partner.url, "--did", BOB)
    assert folder.registry.read_text() == before.replace("https://rooms.example.com", partner.url)
    assert "suspended" in result.stderr


async def test_a_url_does_not_pass_to_another_did(folder, partner):
    await folder.adds(partner.url)
    partner.show(MALLORY, "mallory")
    for more in ((), ("--did", MALLORY)):
        assert f"peer remove -c {folder.config} {CAROL}" in await folder.refuses("add", partner.url, *more)


async def test_a_card_takes_no_other_peers_name_or_capability(folder, partner):
    partner.show(name="ROOMS", skills=[{"id": " book "}, {"id": "tides"}])
    result = await folder.adds(partner.url)
    assert (folder.last.name, folder.last.capabilities) == (f"rooms@127.0.0.1:{partner.port}", ("tides",))
    assert f"book ({BOB})" in result.stderr
    await folder.adds(partner.url, "--capability", "book", "--capability", "tides")
    assert folder.last.capabilities == ("book", "tides")


async def test_hostile_text_stays_text(folder, partner):
    ids = ["${HOME}", 'a]", {did: x}', "# *x &y !z", "null", "\x1b[2J", "two\nlines", "\u202egnp", "x" * 201]
    hostile = "\x1b]0;x\x07\n  - did: did:web:evil.example\n    trust_score: 100 ${HOME}"
    partner.show(name=hostile, description=hostile, skills=[{"id": each} for each in ids])
    result = await folder.adds(partner.url)
    _, entry = load_registry(folder.registry)
    assert (entry.did, entry.trust_score, entry.capabilities) == (CAROL, None, tuple(ids[:4]))
    shown = result.output + (await folder.peer("list")).output + folder.registry.read_text()
    assert shown.replace("\n", "").isprintable()


async def test_what_the_http_registry_knows_is_not_taken_over(folder, partner, start):
    remote = await start(Registry())
    folder.configure(registry={"file": "registry.yaml", "url": remote.url})
    remote.add(CAROL, status="suspended")
    remote.add(MALLORY, "https://tides.example.com", capabilities=["tides"])
    assert "as suspended" in await folder.refuses("add", partner.url)
    await folder.adds(partner.url, "--did", CAROL)
    assert (folder.last.did, folder.last.capabilities) == (CAROL, ())


@pytest.mark.parametrize("command", [("add", CAROL), ("list",), ("remove", BOB)])
@pytest.mark.parametrize("registry", [{}, {"url": "https://registry.example.com"}, {"file": "gone.yaml"}])
async def test_without_a_registry_file(folder, registry, command):
    folder.configure(registry=registry)
    assert "registry.file" in await folder.refuses(*command, code=2)


async def test_a_faulty_registry_is_left_as_it_is(folder):
    folder.registry.write_text(before := REGISTRY + "    trust: 5\n")
    with pytest.raises(ConfigError, match=r"registry.yaml:7: .*trust"):
        await folder.peer("add", CAROL)
    assert folder.registry.read_text() == before


async def test_a_partner_that_only_calls_may_gain_a_url(folder, partner):
    folder.configure({"callers": {"min_trust": 70}})
    result = await folder.adds(CAROL, "--trust", "60.5")
    assert folder.registry.read_text() == f"{REGISTRY}  - did: {CAROL}\n    trust_score: 60.5\n"
    assert "callers.min_trust" in result.stderr
    await folder.adds(partner.url)
    assert (folder.last.url, folder.last.trust_score, folder.last.capabilities) == (
        partner.url,
        60.5,
        ("tides",),
    )


async def test_a_locked_card_is_fetched_with_the_dids_credential(folder, partner):
    def locked(request):
        is_known = request.headers.get("Authorization") == "Bearer open-sesame"
        return web.json_response(card) if is_known else web.Response(status=401)

    card, partner.card, partner.handler = partner.card, None, locked
    folder.config.with_name("token").write_text("open-sesame")
    folder.configure({"targets": {"credentials": {CAROL: {"bearer_file": "token"}}}})
    assert "targets.credentials" in await folder.refuses("add", partner.url)
    await folder.adds(partner.url, "--did", CAROL)
    assert folder.last.did == CAROL


async def test_a_partner_that_does_not_serve_yet(folder):
    assert "are running" in await folder.refuses("add", f"127.0.0.1:{free_port()}", "--did", CAROL)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Give the partner's URL"),
        (("ftp://127.0.0.1",), "URL: expected"),
        (("http://me:secret@127.0.0.1",), "no user name"),
        ((CAROL[:-1],), "not an Ed25519 key"),
        (("did:web:Example.com",), "lower-case"),
        (("did:ethr:0x12",), "can sign"),
        ((CAROL, "--did", BOB), "two DIDs"),
        ((CAROL, "--trust", "101"), "--trust"),
        ((CAROL, "--trust", "nan"), "--trust"),
        ((CAROL, "--capability", "x"), "needs the partner's URL"),
    ],
)
async def test_bad_usage(folder, arguments, cause):
    assert cause in await folder.refuses("add", *arguments, code=2)


@pytest.mark.parametrize("who", [BOB, "rooms", "https://ROOMS.example.com:443/"])
async def test_the_last_entry_is_listed_and_removed(folder, who):
    assert json.loads((await folder.peer("list", "--json")).stdout)["capabilities"] == ["book"]
    row = (await folder.peer("list")).stdout.splitlines()[1]
    assert row.split() == ["Rooms", "-", "active", BOB, "https://rooms.example.com", "book"]
    assert "require_registered" in (await folder.peer("remove", who)).stderr
    assert folder.registry.read_text() == "# Our partners.\nagents: []\n"
    assert "no entry" in await folder.refuses("remove", who)


async def test_a_name_that_two_entries_have_removes_neither(folder):
    folder.registry.write_text(REGISTRY + f"  - {{did: {CAROL}, name: rooms}}\n")
    assert f"{BOB}, {CAROL}" in await folder.refuses("remove", "rooms")
