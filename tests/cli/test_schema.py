import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.config.command import run
from tests.config.folder import ROOT, config


def valid(text, *options):
    schema = json.loads(run("schema", *options).stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema).is_valid(yaml.safe_load(text))


@pytest.mark.parametrize(("name", "options"), [("schema.json", []), ("registry.schema.json", ["--registry"])])
def test_the_committed_schema_is_current(name, options):
    committed = json.loads((ROOT / "config" / name).read_text())
    assert committed == json.loads(run("schema", *options).stdout), (
        f"run `a2a-proxy schema` into config/{name}"
    )


def test_it_validates_the_examples():
    assert valid((ROOT / "config/sidecar.yaml").read_text())
    assert valid((ROOT / "config/ingress.yaml").read_text())
    assert valid((ROOT / "config/registry.yaml").read_text(), "--registry")


@pytest.mark.parametrize(
    "text", ["targets:", "skills:\n  a:", "callers: {accept: proof, min_trust: '${MIN}'}"]
)
def test_it_admits_what_the_loader_does(text):
    assert valid(config(text))


@pytest.mark.parametrize(
    "text",
    ["calers: {}", "name: a", "mode: x", "callers: {min_trust: 101}", "callers: {max_message_age: 30}"],
)
def test_it_finds_mistakes(text):
    assert not valid(config(text))
