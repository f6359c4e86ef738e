"""`python -m fuzz.run TARGET CORPUS [libFuzzer options]`. With a file for CORPUS, it replays that input."""

import sys
from importlib import import_module
from pathlib import Path

import atheris

from fuzz.mutation import mutated

name, corpus = sys.argv.pop(1), Path(sys.argv[1])
with atheris.instrument_imports(include=["a2a_proxy"]):
    target = import_module(f"fuzz.{name}")
if corpus.is_dir():
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)


def mutate(data: bytes, most: int, seed: int) -> bytes:
    return (mutated(data, seed) or atheris.Mutate(data, most))[:most]


atheris.Setup(sys.argv, target.check, custom_mutator=mutate)
atheris.Fuzz()
