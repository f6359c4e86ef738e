"""`a2a-proxy receipts trace`"""

import typer

from a2a_proxy.cli.common import fail
from a2a_proxy.cli.receipts.common import (
    AsJson,
    Caller,
    NoArchive,
    Signers,
    Since,
    Txn,
    Until,
    User,
    parse_filter,
    parse_signers,
    print_lines,
    refuse_ids,
)
from a2a_proxy.cli.receipts.keys import Files, Keys, OptionalConfig, Resolve, config_for, known_keys


def trace(
    files: Files = None,
    config: OptionalConfig = None,
    user: User = "",
    caller: Caller = "",
    txn: Txn = "",
    since: Since = "",
    until: Until = "",
    signer: Signers = None,
    key: Keys = None,
    resolve: Resolve = False,
    no_archive: NoArchive = False,
    as_json: AsJson = False,
) -> None:
    """Verify and print the tree of calls that each request led to, with its user."""
    from a2a_proxy.cli.receipts.sources import Sources
    from a2a_proxy.receipts import display, lines
    from a2a_proxy.receipts.trace import report, search, tree

    refuse_ids(files, "--txn")
    wanted = parse_filter(user=user, caller=caller, txn=txn, since=since, until=until)
    signers, settings = parse_signers(signer), config_for(files, config)
    keys, finder = known_keys(key, signers, resolve, settings), search.TreeSearch(wanted)
    try:
        with Sources(files or (), settings, signers, no_archive=no_archive, as_json=as_json) as sources:
            for near in finder.passes():
                sources.read(near, lambda found: finder.offer(found.signer, found.receipt, found.line))
    except search.TooMany as error:
        fail(f"{error}. Narrow it with --txn, --user, --caller, --since or --until.", 2)
    sources.check_signers(keys)
    trees = tree.trees(finder.finish(), sources.stated_keys, wanted, keys)
    if not trees:
        whole = (
            " --user and --caller take whole names, as in the legend under a tree." if user or caller else ""
        )
        fail(f"No receipts match.{whole}")
    if as_json:
        print_lines(lines.dumps(report.as_json(each)).decode() for each in trees)
    else:
        print_lines(report.as_text(trees))
    for note in sources.notes(keys):
        typer.echo(f"Note: {note}", err=True)
    if false := sum(bool(hop.faults) for each in trees for _, hop in each.rows):
        fail(f"FAILED: the receipts of {display.counted(false, 'call')} are false.")
