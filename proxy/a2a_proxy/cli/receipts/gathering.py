"""Collects the receipts and bodies for `receipts show`, from the given files or the store and archive."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from a2a_proxy.archive.body_reader import BodyReader
from a2a_proxy.archive.conversation import Gathering
from a2a_proxy.cli.receipts.common import reading_export
from a2a_proxy.cli.receipts.keys import decryption_keys
from a2a_proxy.cli.receipts.sources import Sources
from a2a_proxy.config.models import Config
from a2a_proxy.receipts.conversation import display, task_file
from a2a_proxy.receipts.conversation.model import KeptReceipt
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer


class Gathered(NamedTuple):
    receipts: list[KeptReceipt]
    own: list[KeptReceipt]  # These are the config's, for which its agents may vouch.
    strangers: list[Signer]  # They signed something in the config's store or archive, and are not known.
    witnesses: list[Signer]  # Only they say that some of `own` are true.
    notes: list[str]


def gather(
    tasks: Sequence[str],
    others: Sequence[str],
    config: Config | None,
    wanted: Filter,
    signers: Sequence[str],
    keys: KnownKeys,
    key_files: Sequence[Path],
    no_archive: bool,
) -> Gathered:
    """Ends the command if a source does not verify. Raises TooLong."""
    decryption = decryption_keys(key_files, config)
    gathering, gathered = Gathering(), Gathered([], [], [], [], [])
    theirs = replace(wanted, agent="") if config else wanted  # The other side has its own names.
    for name in tasks:
        with reading_export(Path(name)) as source:
            read = task_file.read(source, signers, keys, gathering.holding)
        gathered.receipts.extend(each for each in read.receipts if theirs.matches(each.receipt))
        gathered.notes.extend(display.of_file(name, read, signers, keys))
    with ExitStack() as stack:
        own = stack.enter_context(Sources((), config, signers, no_archive=no_archive))
        own.read([wanted], gathering.keeper(wanted))
        at_home = set(map(id, gathering.found))
        named = stack.enter_context(Sources(others, config, signers)) if others else None
        if named:
            named.policy.own = own.policy.own  # Only the store has the links to the config's earlier keys.
            named.read([theirs], gathering.keeper(theirs))
        readers = [
            BodyReader(bucket, decryption) for bucket in own.archives + (named.archives if named else [])
        ]

        for sources in filter(None, (own, named)):
            sources.check_signers(keys)
            gathered.notes.extend(f"Note: {note}" for note in sources.notes(keys))

        async def add_bodies() -> None:
            for each in gathering.found:
                sources = own if id(each) in at_home or not named else named
                kept, policy = await gathering.with_bodies(each, readers, sources.policy), sources.policy
                is_own = policy.knows_key(each.signer) if sources is own else each.signer in policy.own
                is_key_known = kept.is_key_known or keys.confirms(each.signer, signers, sources.links)
                gathered.receipts.append(
                    kept._replace(is_key_known=is_key_known, is_stranger=sources is own and not is_own)
                )
                gathered.own.extend([kept] * is_own)

        own.run(add_bodies())
        gathered.strangers.extend(signer for signer in own.policy.seen if not own.policy.knows_key(signer))
        # A stretch that the config's own key witnessed is one that its proxy followed from the checkpoint.
        gathered.witnesses.extend(
            kept.witnesses[0]
            for kept in gathered.own
            if kept.witnesses and own.policy.own.isdisjoint(kept.witnesses)
        )
    return gathered
