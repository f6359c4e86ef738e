"""The benchmarks: `make bench`, or `make bench ARGS="calls streams"` for some of them."""

import argparse
import os
import platform
import resource
from pathlib import Path

import uvloop

from bench import (
    blocks,
    calls,
    idle,
    large,
    latency,
    memory,
    reloads,
    replicas,
    rules,
    scale,
    streams,
    translation,
    users,
)
from bench.rig import Rig

USUAL = {
    "calls": calls.cost,
    "release": calls.against_release,
    "latency": latency.added,
    "release-latency": latency.against_release,
    "replicas": replicas.cost,
    "translation": translation.cost,
    "users": users.cost,
    "rules": rules.cost,
    "idle": idle.beside_release,
    "streams": streams.many,
    "stalled": streams.stalled,
    "blocks": blocks.ending,
    "large": large.cost,
    "beside": large.beside,
    "memory": memory.loads,
    "translated-memory": memory.translated,
    "routing": scale.routing,
    "policy": scale.policy,
    "tenfold": scale.tenfold,
    "reloads": reloads.large,
}
ALL = USUAL | {"strangers": scale.strangers}

parser = argparse.ArgumentParser(prog="bench", description=__doc__)
parser.add_argument(
    "names", nargs="*", help=f"of {', '.join(ALL)}; by default all but the last, which is long"
)
parser.add_argument("--rounds", type=int, default=40)
parser.add_argument("--calls", type=int, default=1000, help="in each round")
parser.add_argument(
    "--only", default="", metavar="TEXT", help="of the two on memory, the loads with this in their row"
)
parser.add_argument("--litellm", metavar="COMMAND", help="the `litellm` command, to have it take part")
parser.add_argument("--plot", type=Path, default=Path("dist/bench.png"))
options = parser.parse_args()
if unknown := set(options.names) - ALL.keys():
    parser.error(f"there is no benchmark {unknown.pop()}")

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {options.rounds} interleaved rounds")
for name in options.names or USUAL:
    with Rig() as rig:
        uvloop.run(ALL[name](rig, options))
