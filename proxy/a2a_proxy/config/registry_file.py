"""The embedded registry's file."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from a2a_proxy.config.document import read
from a2a_proxy.config.errors import Fault
from a2a_proxy.config.kinds import AgentUrl, Did, Many, Score, Section, Text, key, one_of
from a2a_proxy.config.models import Protocol
from a2a_proxy.config.validation import validate

Status = Annotated[str, one_of("active", "inactive", "suspended", "pending")]
Prose = Annotated[str, BeforeValidator(lambda text: text or "")]


class RegistryEntry(Section):
    did: Did = key("The agent's DID.")
    name: Text = key("Its name. Default: the DID.", None)
    description: Prose = key("What it does.", "")
    url: AgentUrl | None = key("Where its card is found. Leave out for an agent that only calls.", None)
    trust_score: Score | None = key("Its score, 0 to 100.", None)
    status: Status = key("Any but `active` is refused in both directions.", "active")
    capabilities: Many[Text] = key("The names that `/capability/` and `discover` find it by.", [])
    battle_tested: bool = key("Passed on in `Trust-Info`.", False)
    protocol: Protocol = key("`http` is a service that is not A2A.", "a2a")

    @model_validator(mode="after")
    def _default_name(self) -> Self:
        self._fill(name=self.name or self.did)
        return self


class RegistryFile(Section):
    # Needed, so that a file that is caught empty while it is being saved is not an empty registry.
    agents: Many[RegistryEntry] = key("The registered agents.")


def load_registry(path: Path) -> tuple[RegistryEntry, ...]:
    """Raises ConfigError."""
    document = read(path)
    entries = validate(RegistryFile, document).agents
    places: dict[str, int] = {}
    faults = [
        Fault(
            ("agents", place, "did"), f"duplicate DID; also on line {document.line('agents', first, 'did')}"
        )
        for place, entry in enumerate(entries)
        if (first := places.setdefault(entry.did, place)) != place
    ]
    if faults:
        raise document.error(faults)
    return entries
