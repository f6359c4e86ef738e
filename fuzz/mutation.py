"""Changes that keep JSON well-formed. Flipped bytes alone rarely get past the parser."""

import re
from random import Random

_STRING = rb'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rb"(%b)(\s*:)?|(?<=[:,\[])\s*[-\w.]+|\{[^{}]*\}|\[[^\[\]]*\]" % _STRING)
_VALUES = rb"""null true 0 -0 -1 1.0 1e21 1e-7 1e999 9007199254740993 "" "\ud800" "\u0000" "tasks/t2"
    [] [null] ["t3"] {} {"":{}} {"url":"u"} {"task_id":"t4"} {"10":1,"9":2}""".split()
_KEYS = b"id taskId task_id context_id referenceTaskIds name request content metadata config url 0 01".split()


def mutated(data: bytes, seed: int) -> bytes | None:
    """None half of the time, which leaves the change to libFuzzer."""
    random = Random(seed)
    if random.random() < 0.5 or not (token := _TOKEN.search(data, random.randrange(len(data) + 1))):
        return None
    key, value = b'"%b":' % random.choice(_KEYS), random.choice(_VALUES)
    new = random.choice([key, key + value + b"," + token[0]]) if token[2] else value
    return data[: token.start()] + new + data[token.end() :]
