"""`a2a-proxy receipts show`"""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, fail, loaded
from a2a_proxy.cli.receipts.common import (
    Agent,
    AsJson,
    Caller,
    Context,
    NoArchive,
    Party,
    Signers,
    Since,
    Task,
    Until,
    User,
    parse_filter,
    parse_signers,
    print_lines,
    refuse_ids,
)
from a2a_proxy.cli.receipts.keys import KeyFiles, Keys, OptionalConfig, Resolve, known_keys
from a2a_proxy.wire.refusal import quoted


def show(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Task files, exports, segments, or archives' folders or URLs."
        ),
    ] = None,
    config: OptionalConfig = None,
    task: Task = "",
    context: Context = "",
    request: Annotated[str, typer.Option(metavar="ID", help="Only the call with this X-Request-Id.")] = "",
    agent: Agent = "",
    caller: Caller = "",
    party: Party = "",
    user: User = "",
    since: Since = "",
    until: Until = "",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the task to a signed file, which anybody can verify."),
    ] = None,
    withhold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="With --out: leave out the bodies of the call with this X-Request-Id."
        ),
    ] = None,
    signer: Signers = None,
    key: Keys = None,
    resolve: Resolve = False,
    key_file: KeyFiles = None,
    no_archive: NoArchive = False,
    as_json: AsJson = False,
) -> None:
    """Print what was said in a task, each message checked against both sides' signatures."""
    from a2a_proxy.cli.receipts import task_files
    from a2a_proxy.cli.receipts.gathering import gather
    from a2a_proxy.receipts import lines
    from a2a_proxy.receipts.conversation import calls, display
    from a2a_proxy.receipts.conversation.holding import TooLong

    refuse_ids(files, "--task")
    wanted = parse_filter(
        task=task,
        context=context,
        request=request,
        agent=agent,
        caller=caller,
        party=party,
        user=user,
        since=since,
        until=until,
    )
    name = wanted.task or wanted.context or wanted.request
    if not name and (out or not files):
        fail("Say what to show, with --task ID, --context ID or --request ID, or name a task's file.", 2)
    if withhold and not out:
        fail("--withhold leaves bodies out of the file that --out writes, and there is no --out.", 2)
    tasks = [file for file in files or () if not name or task_files.is_one(file)]
    others = [file for file in files or () if file not in tasks]
    needs_config = config or out or not files or (others and DEFAULT_CONFIG.exists())
    settings = loaded(config or DEFAULT_CONFIG).config if needs_config else None
    signers = parse_signers(signer)
    keys = known_keys(key, signers, resolve, settings)
    try:
        found = gather(
            tasks, others, settings if name else None, wanted, signers, keys, key_file or (), no_archive
        )
        receipts = calls.checked(found.receipts, keys)
        items = calls.conversation(receipts)
    except TooLong as error:
        fail(f"That is too much to show: {error}. Take a part, with --since, --until or --request.", 2)
    if not items:
        fail(
            f"No receipt names {quoted(name)}. An id must be given whole."
            if name
            else "No receipt in the file matches."
        )
    if as_json:
        print_lines(lines.dumps(item.to_json()).decode() for item in items)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 0
        print_lines(display.as_text(items, receipts, width))
    for note in [*found.notes, *display.unchecked(receipts, keys)]:
        typer.echo(note, err=True)
    if faults := display.faults(items):
        fail("\n".join([*faults, *[f"{out} was not written."] * bool(out)]))
    if out and settings:
        del items, receipts
        task_files.write(out, found, settings, wanted, withhold or ())
