"""`a2a-proxy receipts`"""

import typer

from a2a_proxy.cli.receipts import erase, listing, replay, show, store, trace, verify

app = typer.Typer(help="Read, export, verify and prune the audit trail.", no_args_is_help=True)

app.command("list")(listing.list_)
app.command()(listing.tail)
app.command()(store.export)
app.command()(store.prune)
app.command()(erase.erase)
app.command()(store.checkpoint)
app.command()(verify.verify)
app.command()(show.show)
app.command()(replay.replay)
app.command()(trace.trace)
