"""The Dockerfile's instructions, by stage."""

import json

from tests.deploy.tools import ROOT


def _stages():
    stages = []
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            stages.append([])
        elif stages and word.isupper():
            stages[-1].append((word, rest))
    return stages


BUILD, FINAL = _stages()
IMAGE = dict(FINAL)
ENTRYPOINT = json.loads(IMAGE["ENTRYPOINT"])
