"""`translate` and `targets.translate`, as they are checked."""

import pytest

from a2a_proxy.config import conflicts
from tests.config.folder import config, faults


def test_a_service_that_is_not_a2a_cannot_be_translated(tmp_path):
    [fault] = faults(tmp_path, config("protocol: http\ntranslate: true"))
    assert fault.startswith("7: agents.a.translate: cannot apply with `protocol: http`")


def test_an_agent_that_only_calls_is_led_to_the_other_key(tmp_path):
    text = config("translate: true\ntargets: {}", "outbound: {listen: 127.0.0.1:8081}")
    [fault] = faults(tmp_path, text.replace("    url: http://127.0.0.1:9000\n", ""))
    assert "set `targets.translate`" in fault


@pytest.mark.parametrize("setting", ["translate: true", "targets: {translate: true}"])
def test_the_missing_extra_is_named(tmp_path, monkeypatch, setting):
    monkeypatch.setitem(conflicts._EXTRAS, "translate", ("not_installed",))
    [fault] = faults(tmp_path, config(setting))
    assert "translate: needs the `translate` extra" in fault
