"""Fuzz targets for the parsers that this project wrote.

A target is a module with `seeds()`, which gives valid inputs, and `check(data)`, which raises if an invariant
does not hold. Only `fuzz.run` needs atheris, so a finding can be replayed by calling `check`.
"""

TARGETS = (
    "requests",
    "sse",
    "heads",
    "inflation",
    "cards",
    "jsjson",
    "jws",
    "chains",
    "dids",
    "receipts",
    "translation",
    "exact_json",
    "push_configs",
    "notifications",
    "baggage",
    "forwarding",
    "certificates",
    "cookies",
    "cors",
    "handshakes",
    "decisions",
    "keys",
    "edits",
    "registry",
    "expressions",
    "segments",
    "packs",
    "task_files",
)
