from a2a_proxy.crypto.keys import Key
from tests.config.command import run


def test_it_writes_a_private_key_and_prints_its_did(tmp_path):
    one, other = (run("keygen", tmp_path / name).stdout for name in "ab")
    assert one == Key.parse((tmp_path / "a").read_text()).did + "\n" != other
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_it_never_overwrites_or_follows_a_link(tmp_path):
    (tmp_path / "a").write_text("mine")
    (tmp_path / "link").symlink_to("elsewhere")
    for name in ("a", "link"):
        result = run("keygen", tmp_path / name)
        assert (result.exit_code, result.stdout) == (2, "") and "already exists" in result.stderr
    assert (tmp_path / "a").read_text() == "mine" and not (tmp_path / "elsewhere").exists()


def test_a_missing_folder(tmp_path):
    result = run("keygen", tmp_path / "gone" / "a")
    assert result.exit_code == 2 and "cannot be written" in result.stderr
