"""A folder with a key and tokens, in which a test writes a config."""

from pathlib import Path
from textwrap import dedent, indent

import pytest

from a2a_proxy.config.loader import ConfigError, load

ROOT = Path(__file__).parents[2]
SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"  # RFC 8032, test 1
DID = "did:key:z6MktwupdmLXVVqTzCw4i46r4uGyosGXRnR3XjN4Zq7oMMsw"
WALLET = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"  # from EIP-55
HASH = "sha256:" + "ab" * 32
HEAD = """\
inbound: {listen: 127.0.0.1:8080}
agents:
  a:
    url: http://127.0.0.1:9000
    key_file: a.key
"""


def config(agent="", top=""):
    """Five lines, then `agent` under the agent `a` from line 6, then `top`."""
    return HEAD + (indent(dedent(agent).strip("\n"), "    ") + "\n" if agent else "") + dedent(top) + "\n"


def write(folder, text):
    files = {"a.key": SEED, "a.token": "a" * 32, "b.token": "b" * 32, "registry.yaml": "agents:"}
    for name, content in files.items():
        if not (folder / name).exists():
            (folder / name).write_text(content + "\n")
    path = folder / "a2a-proxy.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def loads(folder, text):
    return load(write(folder, text))


def faults(folder, text):
    """Each as `LINE: KEY: MESSAGE`."""
    with pytest.raises(ConfigError) as caught:
        loads(folder, text)
    lines = str(caught.value).splitlines()
    return [line.removeprefix(f"{folder / 'a2a-proxy.yaml'}:") for line in lines]
