"""The implementation of `peer add`. A card's text is untrusted, so it is escaped wherever it is shown."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import typer

from a2a_proxy.cli.common import fail
from a2a_proxy.config import starter
from a2a_proxy.config.errors import printable
from a2a_proxy.config.models import Config
from a2a_proxy.config.registry_edit import RegistryDraft, editing_registry, is_same_url
from a2a_proxy.crypto.did import has_keys
from a2a_proxy.directory.card_finder import NoCard
from a2a_proxy.directory.directory import Directory
from a2a_proxy.directory.http_registry import Search
from a2a_proxy.directory.introduction import Introduction, introduce
from a2a_proxy.policy import standing, targets
from a2a_proxy.wire import cards
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record


class PartnerTerms(NamedTuple):
    """What the operator says of the partner. It counts for more than the card."""

    did: str | None
    trust: float | None
    capabilities: list[str] | None
    option: str  # This names the config, in a command that is suggested.


class _Partner(NamedTuple):
    did: str
    introduction: Introduction | None  # A partner that only calls has none.
    remote: list[Record]  # The HTTP registry has these, for its DID and for its skills.


def register(config: Config, file: Path, url: str | None, terms: PartnerTerms) -> None:
    """Writes the entry and says what was done, or else fails and writes nothing."""
    partner = asyncio.run(_meet(config, url, terms.did))
    with editing_registry(file) as registry:
        fields: dict[str, Any] = {}
        warnings: list[str] = []
        if not (old := registry.entry(partner.did)):
            warnings += _overriding(partner, terms)
        if seen := partner.introduction:
            _check_place(registry, partner.did, seen, terms)
            if not (old or seen.names_another):
                fields["name"] = registry.free_name(starter.agent_name(seen.card), seen.url)
            if not (old and is_same_url(old.url, seen.url)):
                fields["url"] = seen.url
            fields["card_url"] = seen.card_url
        if terms.trust is not None:
            fields["trust_score"] = terms.trust
        if terms.capabilities:
            fields["capabilities"] = terms.capabilities
        elif seen and not seen.names_another and not (old and old.url):
            fields["capabilities"] = _free_skills(config, registry, partner, seen, warnings)
        changed = registry.put(partner.did, fields)
        entry = registry.entry(partner.did)
    assert entry
    if not old:
        typer.echo(f"Added to {file.name}:")
    elif changed:
        typer.echo(f"Changed {' and '.join(changed)} in {file.name}:")
    else:
        typer.echo(f"Already in {file.name}, which was left as it is:")
    for line in _summary(entry, seen, terms):
        typer.echo(printable(line))
    for warning in (*warnings, *_obstacles(config, entry, seen)):
        typer.echo(printable(f"warning: {warning}"), err=True)


async def _meet(config: Config, url: str | None, did: str | None) -> _Partner:
    directory = Directory(config)
    try:
        seen = await _introduction(config, directory, url, did) if url else None
        did = seen.did if seen else did
        assert did
        return _Partner(did, seen, await _remote_entries(directory, did, seen))
    except Refusal as refusal:
        _refuse(f"{refusal.advice[0].upper()}{refusal.advice[1:]}.")
    finally:
        await directory.close()


async def _introduction(config: Config, directory: Directory, url: str, did: str | None) -> Introduction:
    held = (each.targets.credentials.get(did or "") for each in config.agents.values() if each.targets)
    try:
        seen = await introduce(directory, url, did, next(filter(None, held), None), config.limits.card)
    except NoCard as none:
        tried = [f"  {place.with_query(None)}: {miss}" for place, miss in none.misses]
        if any(miss.status in (401, 403) for _, miss in none.misses):
            remedy = "The card is locked. Put the partner's DID in `targets.credentials`, and give --did."
        else:
            remedy = "Check the URL, and that the partner's proxy and agent are running."
        _refuse("Found no agent card:", *tried, remedy)
    if seen.doubt and did is None:
        remedy = "To add it all the same, get its DID from the partner by another channel, and give --did."
        _refuse(f"The card at {url} {seen.doubt}.", remedy)
    return seen


async def _remote_entries(directory: Directory, did: str, seen: Introduction | None) -> list[Record]:
    if not (http := directory.registry):
        return []
    found = [own] if (own := await http.agents.get(did)) else []
    for skill in starter.capabilities(seen.card) if seen else ():
        found += (await http.searches.get(Search(skill))).records
    return found


def _overriding(partner: _Partner, terms: PartnerTerms) -> list[str]:
    """An entry of the file would hide what the HTTP registry says, such as that the DID is suspended."""
    if not (listed := next((each for each in partner.remote if each.did == partner.did), None)):
        return []
    fact = f"`registry.url` lists {partner.did} as {listed.status[:40]}, and the file wins over that."
    if terms.did is None:
        _refuse(fact, "To add one all the same, give --did.")
    return [fact]


def _check_place(registry: RegistryDraft, did: str, seen: Introduction, terms: PartnerTerms) -> None:
    """A URL does not pass to another DID, and a DID moves only on the operator's word."""
    old = registry.entry(did)
    if old and is_same_url(old.url, seen.url) and old.card_url == seen.card_url:
        return
    for other in registry.at(seen.url):
        if other.did != did and other.card_url == seen.card_url:
            _refuse(
                f"{seen.url} is registered for {other.did}, and would now be for {did}.",
                f"If the partner confirms that, first run: a2a-proxy peer remove{terms.option} {other.did}",
            )
    if old and old.url and seen.names_another:
        _refuse(f"The card at {seen.url} {seen.doubt}, so its entry stays at {old.card_url or old.url}.")
    if old and old.url and terms.did is None:
        _refuse(
            f"{did} is registered at {old.card_url or old.url}.",
            f"If the partner has moved to {seen.card_url or seen.url}, add --did {did}",
        )


def _free_skills(
    config: Config, registry: RegistryDraft, partner: _Partner, seen: Introduction, warnings: list[str]
) -> list[str]:
    """A card that lists another peer's capability would draw calls that are meant for that peer.

    This proxy's own agents do not count, since a partner that does the same work is the usual case.
    """
    ours = {partner.did, *(agent.did for agent in config.agents.values())}
    others = [each for each in (*partner.remote, *registry.records) if each.did not in ours]
    holders = {name: each.did for each in others for name in each.capabilities or ()}
    skills = starter.capabilities(seen.card)
    if taken := [f"{skill} ({holders[skill]})" for skill in skills if skill in holders]:
        warnings.append(
            f"Skills that another peer has as capabilities were left out: {', '.join(taken)}. "
            "To share one, run this again with --capability for each that the partner is to have."
        )
    return [skill for skill in skills if skill not in holders]


def _summary(entry: Record, seen: Introduction | None, terms: PartnerTerms) -> Iterator[str]:
    rows = {
        "DID": entry.did,
        "Name": entry.name if entry.name != entry.did else None,
        "URL": entry.url or "none, so it can call and cannot be called",
        "Card": seen and ("signed by that DID" if seen.is_signed else "not verified"),
        "Trust": "no score" if entry.trust_score is None else entry.trust_score,
        "Capabilities": ", ".join(entry.capabilities or ()) or None,
    }
    yield from (f"  {label:<14}{value}" for label, value in rows.items() if value is not None)
    if terms.did is None:
        yield "Ask the partner for its DID by another channel, and compare. If they differ, run:"
        yield f"  a2a-proxy peer remove{terms.option} {entry.did}"


def _obstacles(config: Config, entry: Record, seen: Introduction | None) -> Iterator[str]:
    """Says what would still refuse a call to or from the partner."""
    if seen and seen.doubt:
        yield f"The card {seen.doubt}. The entry rests on the DID that you gave."
    if seen and seen.names_another:
        yield "Calls to it are refused while its card says so. Check the URL and the DID with the partner."
    elif seen and not seen.is_signed and cards.proof_did(seen.card) and has_keys(entry.did):
        yield "Its card says that it signs, so calls to it are refused until that signature verifies."
    if refusal := standing.active(entry):
        yield f"Its status stays as it was: {refusal.advice}."
        return
    for name, agent in config.agents.items():
        if agent.served and (
            refusal := standing.trusted(entry.did, entry, agent.callers.min_trust, "callers.min_trust")
        ):
            yield f"It cannot call {name}: {refusal.advice}."
        if agent.targets and entry.url and (objection := targets.objection(agent.targets, entry)):
            yield f"{name} cannot call it: {objection[1].advice}."


def _refuse(*lines: str) -> NoReturn:
    fail("\n".join([*map(printable, lines), "Nothing was written."]))
