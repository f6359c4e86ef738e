"""`a2a-proxy receipts verify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.receipts.common import AsJson, Signers, parse_signers, print_lines, reading_export

if TYPE_CHECKING:
    pass


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An export, or - for standard input.")],
    signer: Signers = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Kept checkpoints, or another export, that this one must hold."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check an export, and print who signed it. Needs no config, store or network."""
    from a2a_proxy.receipts import display, lines, reading, verifier

    signers, kept = parse_signers(signer), []
    for path in checkpoint or ():
        with reading_export(path, as_json) as source:
            kept += reading.checkpoints(source)
    with reading_export(file, as_json) as source:
        report = verifier.verify(source, signers, kept)
    if as_json:
        print_lines([lines.dumps(display.summary(report, signers)).decode()])
    else:
        print_lines(display.verdict(report, signers, len(kept)))
