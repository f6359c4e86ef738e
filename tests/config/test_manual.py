import re

from a2a_proxy.config.models import Config
from a2a_proxy.config.registry_file import RegistryFile
from a2a_proxy.config.schema import json_schema
from tests.config.folder import ROOT


def keys(model):
    """Every key's full name, such as `agents.*.callers.rate`, with its default."""
    schema = json_schema(model)

    def walk(node, path):
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for option in node.get("anyOf", ()):
            yield from walk(option, path)
        for inner in ("additionalProperties", "items"):
            if isinstance(node.get(inner), dict):
                yield from walk(node[inner], f"{path}*.")
        for name, member in node.get("properties", {}).items():
            yield path + name, member.get("default")
            yield from walk(member, f"{path}{name}.")

    return dict(walk(schema, ""))


def documented():
    """A heading gives, in code, the sections that its table's keys are in."""
    rows, sections = {}, [""]
    for line in (ROOT / "docs/configuration.md").read_text().splitlines():
        if line.startswith("##"):
            sections = [re.sub(r"NAME|SKILL|DID|N", "*", s) + "." for s in re.findall(r"`(.+?)`", line)] or [
                ""
            ]
        elif row := re.match(r"\| `([a-z_.0-9]+)` \|([^|]*)\|[^|]*\|$", line):
            rows |= {section + row[1]: row[2].strip(" `") for section in sections}
    return rows


def written(default):
    if isinstance(default, list):
        return f"[{', '.join(default)}]".replace("*", '"*"')
    return str(default).lower() if isinstance(default, bool) else str(default)


def test_the_reference_has_every_key_with_its_default_and_no_other():
    real, rows = keys(RegistryFile) | keys(Config), documented()
    assert set(rows) == set(real)
    defaults = {name: written(default) for name, default in real.items() if default not in (None, {}, "")}
    assert {name: rows[name] for name in defaults} == defaults
