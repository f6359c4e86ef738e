"""`targets.sign`, as it is written."""

import pytest

from a2a_proxy.config.advice import warnings
from a2a_proxy.policy.passing import passed_scope
from a2a_proxy.policy.targets import as_caller
from tests.config.folder import faults, loads
from tests.config.test_advice import agent


def targets(folder, keys):
    return loads(folder, agent(f"targets: {{{keys}}}")).config.agents["a"].targets


def test_the_default_is_both_signatures(tmp_path):
    assert targets(tmp_path, "").sign == ("proof", "aletheia")


@pytest.mark.parametrize("written", ["auto", "Auto", "AUTO", "' auto '", "[auto]", "[ auto, Auto ]"])
def test_auto_in_any_spelling(tmp_path, written):
    assert set(targets(tmp_path, f"sign: {written}").sign) == {"auto"}


@pytest.mark.parametrize("written", ["[auto, proof]", "[aletheia, AUTO]", "[proof, aletheia, auto]"])
def test_auto_stands_alone(tmp_path, written):
    found = str(faults(tmp_path, agent(f"targets: {{sign: {written}}}")))

    assert "targets.sign" in found and "write `sign: auto`, or a list without it" in found


def test_auto_counts_as_a_proof(tmp_path):
    loaded = loads(
        tmp_path, agent("targets: {sign: auto, require_proof: true, pass_user: did:web:b.example}")
    )
    auto = loaded.config.agents["a"].targets

    assert as_caller("did:web:a.example", auto).method == "proof"
    assert passed_scope(auto, "did:web:b.example", ["read"]) == ("read",)
    assert "`sign`" not in str(list(warnings(loaded)))
