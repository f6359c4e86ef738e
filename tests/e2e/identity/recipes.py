"""The YAML of docs/identity.md."""

import re
from textwrap import dedent

import yaml

from tests.config.folder import ROOT

PAGE = (ROOT / "docs/identity.md").read_text()


def blocks(text=PAGE):
    return [dedent(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]


def recipe(heading):
    """The first block under a heading."""
    return yaml.safe_load(blocks(PAGE.partition(f"# {heading}\n")[2])[0])
