import pytest

from a2a_proxy.config.loader import ConfigError
from a2a_proxy.config.registry_file import load_registry


def read(folder, text):
    (folder / "r.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return load_registry(folder / "r.yaml")


def test_defaults_and_values_as_people_type_them(tmp_path):
    bare, full = read(
        tmp_path,
        """
        agents:
          - did: did:web:a
          - did: did:web:b
            name: no
            description: costs ${HOME}
            trust_score: 0
            status: Suspended
            capabilities: 123
            protocol: HTTP
        """,
    )
    assert (bare.name, bare.url, bare.trust_score, bare.status) == ("did:web:a", None, None, "active")
    assert (full.name, full.description, full.trust_score) == ("no", "costs ${HOME}", 0)
    assert (full.status, full.capabilities, full.protocol) == ("suspended", ("123",), "http")


def test_an_empty_list_is_a_registry(tmp_path):
    assert read(tmp_path, "agents:") == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "r.yaml:1: agents: is needed"),
        (
            "agents:\n- did: did:web:a\n- did: did:web:a",
            "r.yaml:3: agents[1].did: duplicate DID; also on line 2",
        ),
        (
            "agents:\n- did: did:web:a\n  trustScore: 1",
            "3: agents[0].trustScore: unknown key; did you mean `trust_s",
        ),
        ("agents:\n- did: did:web:a\n  status: suspend", "did you mean `suspended`?"),
        ("agents:\n- name: a", "r.yaml:2: agents[0].did: is needed"),
        ("agents:\n" + "- did: x\n" * 60, "\nand 10 more"),
    ],
)
def test_faults(tmp_path, text, message):
    with pytest.raises(ConfigError) as caught:
        read(tmp_path, text)
    assert message in str(caught.value)
