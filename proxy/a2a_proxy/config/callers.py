"""The sections that say who may call an agent, and how a caller is known."""

from typing import Annotated

from a2a_proxy.config.issuers import Jwt, JwtIssuers
from a2a_proxy.config.kinds import (
    CallRate,
    Count,
    HeaderName,
    KeyHash,
    Location,
    Many,
    Name,
    OrEmpty,
    Patterns,
    Period,
    Score,
    Section,
    key,
    one_of,
)
from a2a_proxy.wire.caller_names import METHODS

Method = Annotated[str, one_of(*METHODS, "anonymous")]

__all__ = ["ApiKey", "Callers", "Jwt"]


class ApiKey(Section):
    location: Location = key("Where callers put the key.", "header", alias="in")
    name: HeaderName = key("The header, query parameter or cookie.", "X-API-Key")
    keys: Annotated[dict[Name, KeyHash], OrEmpty] = key("`NAME: sha256:HEX`. The caller is `key:NAME`.")


class Callers(Section):
    accept: Many[Method] = key("How callers may identify themselves.", ["proof", "aletheia"])
    min_trust: Score = key("The lowest trust score, 0 to 100. No score fails any minimum above 0.", 0)
    require_registered: bool = key("Refuse callers that the registry does not list.", False)
    allow: Patterns = key("`Trust-Caller` values or globs that may call.", ["*"])
    deny: Patterns = key("Those that may not, by any credential of the call. Wins over `allow`.", [])
    require_delegation: bool = key("Every message needs a user's delegation.", False)
    needs_envelope: bool = key(
        "The agent checks Aletheia envelopes itself, though its card does not show that.", False
    )
    max_message_age: Period = key("How old an Aletheia envelope may be. A proof lasts 60 s.", "5m")
    rate: CallRate = key("Calls for each caller across replicas, such as `100/s`. Also the burst.", None)
    max_calls: Count | None = key("The most calls in flight for each caller, on each replica.", None)
    isolate_tasks: bool = key("A task or context is visible only to the caller that started it.", True)
    new_context_ids: bool = key("A caller may name a context that is new, and then owns it.", True)
    allow_unsigned_task_access: bool = key(
        "An unsigned get, cancel or subscribe may name a task that an Aletheia SDK caller started.", False
    )
    jwt: JwtIssuers = key("The issuer for `accept: [jwt]`, or a list of issuers.", [])
    api_key: Annotated[ApiKey | None, OrEmpty] = key("Settings for `accept: [api_key]`.", None)
