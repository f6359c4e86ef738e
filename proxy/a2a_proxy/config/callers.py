"""The `callers` section, which says who may call an agent and how callers authenticate."""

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
    location: Location = key(
        "Where callers send the key: `header`, `query` or `cookie`.", "header", alias="in"
    )
    name: HeaderName = key("The name of that header, query parameter or cookie.", "X-API-Key")
    keys: Annotated[dict[Name, KeyHash], OrEmpty] = key(
        "The keys' hashes, as `NAME: sha256:HEX`. The caller's name is then `key:NAME`."
    )


class Callers(Section):
    accept: Many[Method] = key(
        "How callers may authenticate.",
        ["proof", "aletheia"],
    )
    min_trust: Score = key(
        "The minimum trust score, from 0 to 100. A caller with no score fails any minimum above 0.", 0
    )
    require_registered: bool = key("Refuse callers that the registry does not list.", False)
    allow: Patterns = key("Names or globs of the callers to admit, as they appear in `Trust-Caller`.", ["*"])
    deny: Patterns = key(
        "Names or globs to refuse, matched against every credential in the call. Overrides `allow`.", []
    )
    require_delegation: bool = key("Require a user's delegation with every message.", False)
    needs_envelope: bool = key(
        "Set this if the agent verifies Aletheia envelopes itself, but its card shows no sign of that SDK. "
        "Callers with `sign: auto` then send one.",
        False,
    )
    max_message_age: Period = key("The maximum age of an Aletheia envelope. A proof always lasts 60 s.", "5m")
    rate: CallRate = key(
        "The rate limit for each caller across all replicas, such as `100/s`. The count is also the burst "
        "size.",
        None,
    )
    max_calls: Count | None = key("The concurrency limit for each caller, on each replica.", None)
    isolate_tasks: bool = key("Show a task or context only to the caller that started it.", True)
    new_context_ids: bool = key("Let a caller choose the id of a new context, which it then owns.", True)
    allow_unsigned_task_access: bool = key(
        "Allow an unsigned get, cancel or subscribe for a task that an Aletheia SDK client started.", False
    )
    jwt: JwtIssuers = key("The issuer, or list of issuers, for `accept: [jwt]`.", [])
    api_key: Annotated[ApiKey | None, OrEmpty] = key("The settings for `accept: [api_key]`.", None)
