"""Runs each target in a process of its own, one at a time, and stops it at its first finding."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz import TARGETS


def fuzzed(target: str, seconds: int, folder: Path) -> bool:
    corpus, log = folder / target, folder / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    options = f"-max_total_time={seconds} -timeout=10 -rss_limit_mb=2048 -max_len=16384 -print_final_stats=1"
    command = [
        sys.executable,
        "-m",
        "fuzz.run",
        target,
        corpus,
        f"-artifact_prefix={corpus}-",
        *options.split(),
    ]
    with log.open("wb") as output:
        clean = subprocess.run(command, stdout=output, stderr=output, check=False).returncode == 0
    text = log.read_text(errors="replace")
    runs, edges = ([0, *re.findall(each, text)][-1] for each in (r"executed_units: (\d+)", r" cov: (\d+)"))
    verdict = "no finding" if clean else f"FAILED: see {log}"
    print(f"{target:13} {int(runs):>10,} runs {int(edges):>5} edges  {verdict}", flush=True)
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; default: all")
    parser.add_argument("--seconds", type=int, default=10, help="for each target; default: 10")
    parser.add_argument("--folder", type=Path, help="keeps the corpus, logs and findings; default: a new one")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no target is named {', '.join(unknown)}; choose from {', '.join(TARGETS)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    folder = arguments.folder or Path(tempfile.mkdtemp(prefix="a2a-fuzz-"))
    verdicts = [fuzzed(target, arguments.seconds, folder) for target in arguments.targets or TARGETS]
    return 0 if all(verdicts) else 1


sys.exit(main())
