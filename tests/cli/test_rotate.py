import asyncio
import codecs
import json

import pytest

from a2a_proxy.config import editing
from a2a_proxy.config.loader import load
from a2a_proxy.crypto import key_links
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import manifest
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store import keyring
from a2a_proxy.store.connect import open_store
from tests.config.command import run
from tests.receipts.sample import TRAVEL, exchange, record
from tests.support.names import identity, seed
from tests.support.ports import free_port

WEB = "did:web:hotels.example.com"
FIRST = identity("hotels", WEB)
CONFIG = f"""\
# Our proxy.
inbound: {{listen: 127.0.0.1:8080, public_url: "https://hotels.example.com"}}
agents:
  hotels:
    key_file: hotels.key   # Back it up.
    did: {WEB}
    path: /
    # The agent itself.
    url: http://127.0.0.1:9000
"""


class Folder:
    def __init__(self, path):
        self.path, self.config = path, path / "a2a-proxy.yaml"
        self.config.write_text(CONFIG)
        self.key("hotels.key", "hotels")

    def key(self, file, name):
        (self.path / file).write_text(seed(name).hex())
        (self.path / file).chmod(0o600)

    def edit(self, old, new):
        self.config.write_text(self.config.read_text().replace(old, new))

    def run(self, *arguments, code=0):
        result = run(*arguments, "-c", self.config)
        assert result.exit_code == code, result.output
        return result.output

    def rotate(self, *options, code=0):
        return self.run("rotate", *options, code=code)

    def agent(self, name="hotels"):
        return load(self.config).config.agents[name]

    def key_files(self, name="hotels"):
        agent = self.agent(name)
        return [each.path.name for each in (agent.key_file, *agent.other_key_files)]

    def files(self):
        return {
            each.name: each.read_bytes() for each in self.path.iterdir() if each.suffix in (".key", ".yaml")
        }

    def in_store(self, work):
        async def run():
            store = open_store(load(self.config).config.store, "")
            try:
                return await work(store)
            finally:
                await store.close()

        return asyncio.run(run())

    def record(self):
        signer = self.agent().identity
        self.in_store(lambda store: record(Recorder(store), [exchange(TRAVEL, signer, task="t")[1]], signer))

    def export(self):
        (file := self.path / "export.jsonl").write_text(self.run("receipts", "export"))
        return file


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_two_rotations_with_no_proxy_running(folder):
    for old, new in ("hotels.key", "hotels.v2.key"), ("hotels.v2.key", "hotels.v3.key"):
        for step, files in ("publish", [old, new]), ("switch", [new, old]), ("retire", [new]):
            output = folder.rotate()
            assert f"{step}: hotels" in output and "elsewhere" not in output
            assert folder.key_files() == files
            assert (folder.path / new).read_text().strip() not in output
        assert folder.config.read_text() == CONFIG.replace("hotels.key", new)
        assert (folder.path / new).stat().st_mode & 0o777 == 0o600
        (folder.path / old).unlink()

    secrets = folder.in_store(lambda store: keyring.secrets(store, folder.agent().identity))
    assert secrets.derive("scope") == FIRST.key.derive("scope")


def test_it_says_what_a_document_that_is_hosted_elsewhere_needs(folder):
    folder.edit("https://hotels.example.com", "https://proxy.example.com")

    [method] = (json.loads(line) for line in folder.rotate().splitlines() if line.startswith("  {"))
    folder.rotate()

    assert method["id"] == folder.agent().identity.kid
    assert f"https://hotels.example.com/.well-known/did.json elsewhere, remove {FIRST.kid}" in folder.rotate()


@pytest.mark.parametrize(
    ("targets", "wait"), [("{}", "90 s"), ("{pass_user: [did:web:a.example]}", "3600 s")]
)
def test_the_wait_covers_what_the_old_key_signed(folder, targets, wait):
    folder.edit("    path: /\n", f"    path: /\n    targets: {targets}\n")
    folder.rotate()

    assert f"Wait {wait}" in folder.rotate()


def test_the_wait_covers_each_agent_of_the_did(folder):
    desk = f"  desk: {{did: '{WEB}', key_file: hotels.key, targets: {{pass_user: [did:web:a.example]}}}}\n"
    folder.config.write_text(CONFIG + desk)
    folder.rotate()

    assert "Wait 3600 s" in folder.rotate()


def test_a_new_key_has_the_mode_of_the_old(folder):
    (folder.path / "hotels.key").chmod(0o440)
    folder.rotate()

    assert (folder.path / "hotels.v2.key").stat().st_mode & 0o777 == 0o440


def test_an_interrupted_step_loses_nothing_and_can_be_taken_again(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    for _ in range(3):
        before = folder.files()
        with monkeypatch.context() as patch:
            patch.setattr(editing, "_replace", interrupt)
            folder.rotate(code=130)
        assert before.items() <= folder.files().items()
        kept = folder.files() | {folder.config.name: None}
        folder.rotate()
        assert kept.items() <= (folder.files() | {folder.config.name: None}).items()

    assert folder.key_files() == ["hotels.v3.key"]


@pytest.mark.parametrize("others", ["[new.pem]", "new.pem", "\n      - hotels.key\n      - new.pem"])
def test_it_goes_on_with_a_rotation_that_was_begun_by_hand(folder, others):
    folder.key("new.pem", "next")
    folder.edit("    path: /\n", f"    path: /\n    other_key_files: {others}\n")

    assert "switch:" in folder.rotate()
    assert "retire:" in folder.rotate()
    assert folder.key_files() == ["new.pem"]


def test_a_key_that_was_switched_by_hand_is_not_switched_back(folder):
    folder.record()
    folder.key("new.pem", "next")
    folder.edit("key_file: hotels.key", "other_key_files: [hotels.key]\n    key_file: new.pem")

    assert "retire:" in folder.rotate()


def test_a_folder_stays_as_it_is_spelt_and_a_file_as_it_was_saved(folder, monkeypatch):
    def saved(key):
        return (
            codecs.BOM_UTF8
            + CONFIG.replace("hotels.key", f'"${{KEYS}}/{key}"').replace("\n", "\r\n").encode()
        )

    monkeypatch.setenv("KEYS", str(folder.path))
    folder.config.write_bytes(saved("hotels.key"))
    for _ in range(3):
        folder.rotate()

    assert folder.config.read_bytes() == saved("hotels.v2.key")


def test_agents_of_one_did_change_together_and_no_others(folder):
    folder.key("cars.key", "cars")
    url = "url: 'http://127.0.0.1:9001'"
    more = f"  desk: {{{url}, did: '{WEB}', key_file: hotels.key}}\n  cars: {{{url}, key_file: cars.key}}\n"
    folder.config.write_text(CONFIG + more)

    assert "--agent: hotels, desk, cars" in folder.rotate(code=2)
    assert "did you mean `hotels`" in folder.rotate("--agent", "hotel", code=2)
    for _ in range(3):
        folder.rotate("--agent", "desk")
        assert folder.key_files() == folder.key_files("desk")
    assert (folder.key_files(), folder.key_files("cars")) == (["hotels.v2.key"], ["cars.key"])


def test_a_did_key_cannot_be_rotated(folder):
    folder.edit(f"    did: {WEB}\n", "")
    before = folder.files()

    assert "a new key would make it another agent" in folder.rotate(code=2)
    assert folder.files() == before

    folder.key("next.key", "next")
    folder.edit("    path: /\n", "    other_key_files: [next.key]\n")
    assert "other_key_files: needs a did:web" in folder.run("check", code=2)


def test_no_more_keys_than_peers_read(folder):
    for number in range(8):
        folder.key(f"{number}.key", str(number))
    folder.edit("    path: /\n", f"    other_key_files: {[f'{number}.key' for number in range(8)]}\n")

    assert "at most 7 keys" in folder.rotate(code=2)


def test_no_key_is_switched_while_the_store_is_down(folder):
    folder.edit("agents:", f"store: redis://127.0.0.1:{free_port()}\nagents:")
    folder.rotate()
    before = folder.files()

    assert "Nothing was changed" in folder.rotate(code=1)
    assert folder.files() == before


def verify(file, *signers, code=0):
    result = run("receipts", "verify", file, *(f"--signer={each}" for each in signers))
    assert result.exit_code == code, result.output
    return result.output


def test_receipts_verify_after_two_rotations_in_which_the_new_keys_signed_none(folder):
    folder.record()
    for _ in range(6):
        folder.rotate()
    last, file = folder.agent().identity, folder.export()

    assert f"Signed by {FIRST.kid}: 1 receipt" in verify(file)
    verify(file, FIRST.kid, last.kid)
    assert "the manifest was signed by" in verify(file, FIRST.kid, code=1)
    assert f"signed by {FIRST.kid}, which no --signer names" in verify(file, last.kid, code=1)

    folder.record()
    for source in [folder.export()], []:
        assert len(folder.run("receipts", "replay", *source, "--task", "t", "--json").split('"seq"')) == 3
        assert "2 proved" in folder.run("receipts", "trace", *source)


@pytest.mark.parametrize("lie", ["its own word", "a changed link", "a link of another DID"])
def test_a_stranger_cannot_link_itself_to_the_signer(folder, lie):
    folder.record()
    *lines, end = (file := folder.export()).read_bytes().splitlines()
    stranger = identity("mallory", WEB)
    true, own = key_links.sign(FIRST, stranger.key), key_links.sign(stranger, FIRST.key)

    def export_with(link):
        forged = manifest.Manifest.model_validate(json.loads(end) | {"key_links": [link]})
        file.write_bytes(b"\n".join([*lines, manifest.MANIFEST.sign(forged, [stranger])]))
        return file

    verify(export_with(true))
    false = {
        "its own word": own,
        "a changed link": f"{true.rpartition('.')[0]}.{own.rpartition('.')[2]}",
        "a link of another DID": key_links.sign(Identity("did:web:other.example", FIRST.key), stranger.key),
    }
    assert "manifest" in verify(export_with(false[lie]), code=1)
