"""One entry of the registry file, and the record that it becomes."""

import re
import sys
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo, field_validator

from a2a_proxy.config.files import Folder
from a2a_proxy.config.kinds import AgentUrl, Many, Score, Section, Text, Url, key, one_of, parsed
from a2a_proxy.config.models import Protocol
from a2a_proxy.crypto.did import is_did
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.registry import Record

STATUSES = ("active", "inactive", "suspended", "pending")

Status = Annotated[str, one_of(*STATUSES)]
Prose = Annotated[str, BeforeValidator(lambda text: text or "")]


def _caller_name(text: str) -> str:
    if is_did(text):
        return text
    if "*" in text:
        raise ValueError("is one exact name, so use `callers.deny` for a glob, or write a real * as %2A")
    if found := caller_names.read(text):
        return found[0]
    raise ValueError(
        f"expected a DID, such as did:web:hotels.example.com, or a caller as {caller_names.FORMS}"
    )


CallerName = Annotated[str, parsed(_caller_name, pattern="^(did|jwt|key|spiffe|cert):")]


class RegistryEntry(Section):
    did: CallerName = key("The agent's DID, or the name of a caller that has no DID.")
    name: Text = key("A display name. Default: the DID.", None)
    description: Prose = key("What the agent does.", "")
    url: AgentUrl | None = key(
        "The agent's URL, from which the proxy finds its card. Omit it for an agent that only makes calls.",
        None,
    )
    card_url: Url | None = key("The card's URL, if the card is not at a well-known path.", None)
    trust_score: Score | None = key("The trust score, from 0 to 100.", None)
    status: Status = key(
        "`active`, `inactive`, `suspended` or `pending`. Unless it is `active`, the proxy refuses calls to "
        "and from the agent.",
        "active",
    )
    capabilities: Many[Text] = key("The names by which `/capability/` and `discover` find the agent.", [])
    battle_tested: bool = key("A flag that the proxy reports in `Trust-Info`.", False)
    protocol: Protocol = key("Use `http` for a service that is not A2A.", "a2a")

    @field_validator("url", "capabilities")
    @classmethod
    def _of_a_peer(cls, value: Any, info: ValidationInfo) -> Any:
        if value and "did" in info.data and not is_did(info.data["did"]):
            raise ValueError("is only for an agent with a DID, since no other can be called; remove it")
        return value

    @field_validator("card_url")
    @classmethod
    def _beside_a_url(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and "url" in info.data and not info.data["url"]:
            raise ValueError("needs `url`")
        return value


def record_of(item: Any, folder: Folder) -> Record:
    """Takes an entry whose scalars are text. Raises ValidationError."""
    return _usual(item) or _validated(item, folder)


def _validated(item: Any, folder: Folder) -> Record:
    entry = RegistryEntry.model_validate(item, context=folder)
    return Record(
        did=entry.did,
        name=entry.name or entry.did,
        url=entry.url,
        card_url=entry.card_url,
        status=entry.status,
        trust_score=_shortest(entry.trust_score),
        battle_tested=entry.battle_tested,
        description=entry.description,
        capabilities=tuple(map(sys.intern, entry.capabilities)),
        protocol=entry.protocol,
        trusted=True,
    )


def _shortest(score: float | None) -> float | None:
    return int(score) if score is not None and score.is_integer() else score


_USUAL_KEYS = frozenset(
    (
        "did",
        "name",
        "description",
        "url",
        "trust_score",
        "status",
        "capabilities",
        "battle_tested",
        "protocol",
    )
)
_USUAL_URL = re.compile(r"https?://[a-z0-9.-]+(:[1-9][0-9]{0,3}|:[1-5][0-9]{4})?(/[\w./~%:-]*)?", re.ASCII)
_USUAL_SCORE = re.compile(r"[0-9]{1,2}(\.[0-9]+)?|100(\.0)?")
_USUAL_FLAGS = {"true": True, "false": False}
_USUAL_PROTOCOLS = {"a2a": "a2a", "http": "http"}


def _usual(item: Any) -> Record | None:
    """Converts an entry of the usual form, several times quicker than the model. Else it returns None.

    It returns None for any other entry. A test checks that what it returns is what the model gives.
    """
    if not isinstance(item, dict) or not _USUAL_KEYS.issuperset(item):
        return None
    did, url, score = item.get("did", ""), item.get("url"), item.get("trust_score")
    name, description = item.get("name", did), item.get("description", "")
    status, capabilities = item.get("status", "active"), item.get("capabilities", [])
    try:  # A value that is not text raises TypeError.
        if (
            is_did(did)
            and (name and type(name) is type(description) is str)
            and (url is None or _USUAL_URL.fullmatch(url))
            and (score is None or _USUAL_SCORE.fullmatch(score))
            and status in STATUSES
            and (isinstance(capabilities, list) and all(capabilities))
        ):
            return Record(
                did=did,
                name=name,
                url=url,
                status=sys.intern(status),
                trust_score=score and _shortest(float(score)),
                battle_tested=_USUAL_FLAGS[item.get("battle_tested", "false")],
                description=description,
                capabilities=tuple(map(sys.intern, capabilities)),
                protocol=_USUAL_PROTOCOLS[item.get("protocol", "a2a")],
                trusted=True,
            )
    except (TypeError, KeyError):
        return None
    return None
