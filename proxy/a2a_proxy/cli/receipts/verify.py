"""`a2a-proxy receipts verify`"""

from pathlib import Path
from typing import Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, fail
from a2a_proxy.cli.receipts.common import AsJson, Signers, parse_signers, reading_export
from a2a_proxy.cli.receipts.keys import KeyFiles, Keys, OptionalConfig, Resolve, config_for, known_keys


def verify(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help="An export, a segment, - for standard input, or an archive's folder or URL. "
            "Default: the config's archive and store.",
        ),
    ] = None,
    config: OptionalConfig = None,
    signer: Signers = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Saved checkpoints, or another export, that this one must agree with."
        ),
    ] = None,
    key: Keys = None,
    resolve: Resolve = False,
    key_file: KeyFiles = None,
    start: Annotated[
        int,
        typer.Option("--from", min=1, metavar="N", help="Verify an archive from this segment on."),
    ] = 1,
    as_json: AsJson = False,
) -> None:
    """Check an export or an archive, and print who signed it. A file needs no config, store or network."""
    from concurrent.futures import BrokenExecutor

    from a2a_proxy.cli.receipts.verification import Verification
    from a2a_proxy.receipts import reading

    if file is None and not config and not DEFAULT_CONFIG.exists():
        fail("Name an export, a segment or an archive to verify, or a config with -c.", 2)
    signers, settings, kept = parse_signers(signer), config_for([] if file is None else [file], config), []
    keys = known_keys(key, signers, resolve, settings)
    for path in checkpoint or ():
        with reading_export(path, as_json) as source:
            kept += reading.checkpoints(source)
    try:
        Verification(settings, signers, keys, kept, key_file or [], start, as_json).run(file)
    except BrokenExecutor:
        fail("A worker process was killed, so there is no verdict. `taskset -c 0` runs this with none.")
