"""The JavaScript serialiser, against Node's own `JSON.stringify(JSON.parse(text))`."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from hashlib import sha256

from a2a_proxy.crypto import jsjson
from a2a_proxy.wire import strict_json
from a2a_proxy.wire.refusal import Refusal

_SCRIPT = """require("readline").createInterface({input: process.stdin})
    .on("line", line => console.log(JSON.stringify(JSON.parse(JSON.parse(line)))))"""


def seeds() -> Iterator[bytes]:
    yield b"[1.0,-0,1e16,1e21,1e-6,1.5e-7,9007199254740993,123456789012345678901234567890,5e-324,1e999]"
    yield rb'{"b":1,"4294967295":2,"4294967294":3,"10":4,"9":5,"01":6,"-1":7,"__proto__":{"\u0661":[]}}'
    yield '[{"text":"é🚀\\ud83d \\ude80\\ud83d\\ude80\\u2028\\u007f\\u0000\\/\\b"},null]'.encode()


def check(data: bytes) -> None:
    try:
        value = strict_json.parse(data, 200, 10_000)
    except Refusal:
        return
    written = jsjson.stringify(value)
    assert jsjson.sha256_hex(value) == sha256(written).hexdigest()
    assert written == _by_node(data.decode("utf-8-sig"))


@cache
def _node() -> "subprocess.Popen[bytes]":
    assert shutil.which("node"), "this target compares with Node.js; install it"
    return subprocess.Popen(["node", "-e", _SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _by_node(text: str) -> bytes:
    node = _node()
    assert node.stdin and node.stdout
    node.stdin.write(json.dumps(text).encode() + b"\n")
    node.stdin.flush()
    return node.stdout.readline().removesuffix(b"\n")
