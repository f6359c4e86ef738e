"""`a2a-proxy receipts verify`"""

from pathlib import Path
from typing import Annotated

import typer

from a2a_proxy.cli.common import loaded
from a2a_proxy.cli.receipts.common import AsJson, Signers, parse_signers, print_lines, reading_export
from a2a_proxy.cli.receipts.keys import Keys, OptionalConfig, Resolve, known_keys


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An export, or - for standard input.")],
    signer: Signers = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Kept checkpoints, or another export, that this one must hold."),
    ] = None,
    key: Keys = None,
    resolve: Resolve = False,
    config: OptionalConfig = None,
    as_json: AsJson = False,
) -> None:
    """Check an export, and print who signed it. Needs no config, store or network."""
    from a2a_proxy.receipts import lines, reading, verdict, verifier
    from a2a_proxy.receipts.checking import Tally

    signers, kept = parse_signers(signer), []
    keys = known_keys(key, signers, resolve, loaded(config).config if config else None)
    for path in checkpoint or ():
        with reading_export(path, as_json) as source:
            kept += reading.checkpoints(source)
    with reading_export(file, as_json) as source:
        report = verifier.verify(source, signers, kept, tally=Tally(keys))
    if as_json:
        print_lines([lines.dumps(verdict.summary(report, signers)).decode()])
    else:
        print_lines(verdict.text(report, signers, len(kept)))
