import json
import random
import shutil
import struct
import subprocess
from hashlib import sha256

import pytest

from a2a_proxy.crypto import jsjson

NODE = """
const lines = require("fs").readFileSync(0, "utf8").split("\\n");
process.stdout.write(lines.map((line) => JSON.stringify(JSON.parse(line))).join("\\n"));
"""
KEYS = [
    "0",
    "1",
    "2",
    "10",
    "01",
    "-1",
    "1.0",
    "4294967294",
    "4294967295",
    "\u0663",
    "\xb2",
    "__proto__",
    "",
    "a",
]
CHARACTERS = '"\\/\b\f\n\r\t\0\x1f\x7f\x80 a\xe9\u2028\ufeff\uffff\ud800\udbff\udc00\U0001f600'


def number(dice):
    sign = dice.choice(["", "-"])
    double = struct.unpack("d", dice.randbytes(8))[0]
    return dice.choice(
        [
            repr(double).replace("nan", "0.0"),
            f"{sign}{dice.randrange(10 ** dice.randint(1, 30))}",
            f"{sign}{2**53 + dice.randint(-3, 3)}",
            f"{sign}1e{dice.randint(-25, 25)}",
            f"{sign}{dice.random()}{dice.randrange(10**9)}".split("e")[0] + f"E{dice.randint(-25, 25):+}",
            sign + dice.choice(["0", "0.0", "1e400", "1e-400", "5e-324", "1.50", "9" * 21, "9" * 400]),
        ]
    )


def text(dice):
    return json.dumps("".join(dice.choices(CHARACTERS, k=dice.randint(0, 6))))


def value(dice, depth=0):
    """JSON text, since spellings and duplicate keys matter."""
    size = range(dice.randint(0, 5))
    match dice.randrange(6 if depth < 3 else 4):
        case 0 | 1:
            return number(dice)
        case 2:
            return text(dice)
        case 3:
            return dice.choice(["null", "true", "false"])
        case 4:
            return f"[{', '.join(value(dice, depth + 1) for _ in size)}]"
    keys = [dice.choice([json.dumps(dice.choice(KEYS))] * 3 + [text(dice)]) for _ in size]
    return "{" + ", ".join(f"{key}: {value(dice, depth + 1)}" for key in keys) + "}"


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_generated_values_are_written_as_node_writes_them():
    dice = random.Random(0)
    texts = [value(dice) for _ in range(10_000)]
    texts.append(json.dumps("".join(dice.choices(CHARACTERS, k=200_000))))  # longer than a slice
    texts.append("[" * 400 + "]" * 400)
    node = subprocess.run(
        ["node", "-e", NODE], input="\n".join(texts).encode(), capture_output=True, check=True
    )
    for wire, expected in zip(texts, node.stdout.split(b"\n"), strict=True):
        parsed = json.loads(wire)
        assert jsjson.stringify(parsed) == expected, wire
        assert jsjson.sha256_hex(parsed) == sha256(expected).hexdigest()


def test_a_short_text_part_is_hashed_as_any_other_value():
    """It takes a shorter way, so this tries every character up to the surrogates, and some past them."""
    points = [*range(0xD801), 0xDFFF, 0xFEFF, 0xFFFF, 0x1F680]
    texts = ["".join(map(chr, points[start : start + 64])) for start in range(0, len(points), 64)]
    for parts in *([{"kind": "text", text: text}, {}] for text in texts), [{"b": "", "1": ""}], []:
        assert jsjson.sha256_hex(parts) == sha256(jsjson.stringify(parts)).hexdigest()
