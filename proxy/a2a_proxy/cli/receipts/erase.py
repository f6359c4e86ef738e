"""`a2a-proxy receipts erase`"""

from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.receipts.common import Agent, Context, Task, User, parse_filter
from a2a_proxy.cli.storage import with_trail
from a2a_proxy.wire.refusal import quoted

if TYPE_CHECKING:
    from a2a_proxy.archive.erasure import Eraser
    from a2a_proxy.incidents.trail import Trail
    from a2a_proxy.receipts.model import ChangeFields
    from a2a_proxy.store.base import Store

MAX_REASON = 200


def erase(
    config: ConfigOption = DEFAULT_CONFIG,
    task: Task = "",
    context: Context = "",
    user: User = "",
    agent: Agent = "",
    callee: Annotated[str, typer.Option(metavar="DID", help="Only the calls to this agent.")] = "",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="The reason, which goes in the erasure's receipt.")
    ] = "",
) -> None:
    """Permanently erase the bodies of a task, a context or a user. Their receipts stay."""
    from a2a_proxy.archive import presence, progress
    from a2a_proxy.archive.archiver import Archiver
    from a2a_proxy.archive.connect import open_bucket
    from a2a_proxy.archive.erasure import Eraser, callee_of, receipts_of
    from a2a_proxy.receipts.display import counted
    from a2a_proxy.store import keys
    from a2a_proxy.store.lease import lease
    from a2a_proxy.wire.text import is_unicode

    wanted, settings = parse_filter(task=task, context=context, user=user, agent=agent), loaded(config).config
    if not (wanted.task or wanted.context or wanted.user):
        fail("Say whose bodies to erase, with --task ID, --context ID or --user USER.", 2)
    if len(reason) > MAX_REASON or not is_unicode(reason):
        fail(f"--reason must be text of at most {MAX_REASON} characters.", 2)
    if not (archive := settings.archive):
        fail("This config has no `archive`, so it keeps no bodies.", 2)
    if not settings.agents:
        fail("This config has no agent, whose key would sign the erasure.", 2)

    async def work(store: "Store", trail: "Trail") -> "Eraser":
        bucket = open_bucket(archive, settings.network)
        await presence.require_in_use(bucket, await progress.load(store, archive.url), archive.url)
        # No receipt can then slip from the store to the archive unseen, while both are searched.
        await Archiver(store, bucket, archive.url).run(settings.identities)
        change: ChangeFields = {"operation": "erase"}
        callees: set[str] = set()
        async for receipt in receipts_of(store, bucket, wanted, callee.strip()):
            if "bodies" in receipt:
                callees.add(callee_of(receipt))
            for name in ("task", "context", "user"):
                if getattr(wanted, name) and name in receipt:
                    change[name] = receipt[name]
        named = quoted(task or context or user)
        if len(change) == 1:
            fail(f"No receipt names {named}, so nothing was erased.")
        if len(callees) > 1 and not wanted.user:
            fail(
                f"Several agents have the id {named}, which may be another's at each, so nothing was erased. "
                f"Say which with --callee: {', '.join(sorted(callees))}.",
                2,
            )
        if reason.strip():
            change["reason"] = reason.strip()
        async with lease(store, keys.archiver(archive.url, "erasure")) as is_ours:
            if not is_ours:
                fail("Another erasure is under way. Run this again when it has ended.")
            await trail.record(change, ())
            eraser = Eraser(bucket, settings, archive.interval, archive.retention)
            await eraser.erase(receipts_of(store, bucket, wanted, callee.strip()))
        return eraser

    done = with_trail(settings, work)
    typer.echo(
        f"Erased the bodies of {counted(done.erased, 'call')}."
        if done.erased
        else "No bodies were left to erase."
    )
    if done.absent:
        typer.echo(
            f"The bodies of {counted(done.absent, 'older call')} are not in the archive. If a proxy logs "
            "`archive down`, it may yet write them: run this again then.",
            err=True,
        )
    if done.awaited:
        fail(
            f"The bodies of {counted(done.awaited, 'recent call')} are not in the archive. Unless a crash "
            "lost them, a proxy has yet to write them: run this again then."
        )
