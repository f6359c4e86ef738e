"""The `targets` section, which says whom an agent may call, and how."""

from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from a2a_proxy.config import parse
from a2a_proxy.config.credentials import Credential
from a2a_proxy.config.errors import did_you_mean
from a2a_proxy.config.kinds import (
    Did,
    DidEntries,
    DidPattern,
    Function,
    Many,
    OrEmpty,
    Patterns,
    Scope,
    Score,
    Section,
    TokenFile,
    key,
    one_of,
    parsed,
)
from a2a_proxy.config.rules import ContentRule, OwnWebhooks, Rules
from a2a_proxy.config.values import Plugin

SELECTORS = ("highest_trust", "random", "first")


def _selector(text: str) -> str | Plugin:
    if ":" in text:
        return parse.plugin(text)
    if text.lower() not in SELECTORS:
        raise ValueError(f"unknown selector; {did_you_mean(text, (*SELECTORS, 'package.module:function'))}")
    return text.lower()


def _auto_alone(sign: tuple[str, ...]) -> tuple[str, ...]:
    if "auto" in sign and len(set(sign)) > 1:
        raise ValueError("`auto` chooses the signatures itself; write `sign: auto`, or a list without it")
    return sign


Signature = Annotated[str, one_of("proof", "aletheia", "auto")]
Binding = Annotated[str, one_of("JSONRPC", "HTTP+JSON", "GRPC")]
Selector = Annotated[str | Plugin, parsed(_selector, examples=list(SELECTORS))]


class UserPeer(Section):
    did: DidPattern = key("The peer's DID, or a glob.")
    # A key with nothing after it is an empty list, and so passes no scope on.
    scopes: Annotated[Many[Scope] | None, BeforeValidator(lambda value: value or [])] = key(
        "Which of the user's scopes to pass on. Default: all.", None
    )


class Targets(Section):
    min_trust: Score = key("The minimum trust score of a peer.", 0)
    allow: Patterns = key("DIDs or globs that the agent may call.", ["*"])
    deny: Patterns = key("DIDs or globs that the agent may not call. Overrides `allow`.", [])
    require_live: bool = key("Refuse a peer that fails its liveness check.", True)
    check_live_before_send: bool = key("Repeat the liveness check before each call.", False)
    verify_identity: bool = key(
        "Require the peer's DID to resolve. A DID whose method has no keys passes, unverified.", True
    )
    require_proof: bool = key(
        "Call only peers that sign their answers, and whose card is signed by their DID. The call must be "
        "signed too.",
        False,
    )
    sign: Annotated[Many[Signature], AfterValidator(_auto_alone)] = key(
        "The signatures to add to a call: the proof, the Aletheia envelope, or both. `auto` adds the proof, "
        "and the envelope unless the peer needs none. `init` writes `auto`, which cannot be combined with "
        "other values.",
        ["proof", "aletheia"],
    )
    selector: Selector = key(
        "How to choose a peer for a capability: `highest_trust`, `random`, `first` or "
        "`package.module:function`.",
        "highest_trust",
    )
    prefer: Many[Binding] = key(
        "The bindings to list first in a peer's card: any of `JSONRPC`, `HTTP+JSON` and `GRPC`.", []
    )
    translate: bool = key("Translate each call into a version and binding that the peer speaks.", False)
    pass_user: DidEntries[UserPeer] = key(
        "DIDs or globs of the peers that may be told the user, or `{did, scopes}`. The first match counts.",
        [],
    )
    require_user: bool = key(
        "Refuse a call unless it has a live handle (`Trust-Context`) that stands for a user.", False
    )
    rules: Rules[ContentRule] = key("Rules on outgoing calls. The first match decides.", [])
    interceptors: Many[Function] = key(
        "Functions that see each call to a peer, as `package.module:function`.", []
    )
    answer_interceptors: Many[Function] = key("Functions that see each response and event from a peer.", [])
    webhooks: OwnWebhooks = key("How peers' push notifications reach this agent.", {})
    credentials: Annotated[dict[Did, Credential], OrEmpty] = key(
        "The credentials to send to each peer, by its DID.", {}
    )
    token_file: TokenFile | None = key(
        "A file with the token with which this agent authenticates to the outbound listener.", None
    )

    @cached_property
    def signatures(self) -> tuple[str, ...]:
        """Returns the signatures that a call may get, with `auto` expanded."""
        return ("proof", "aletheia") if "auto" in self.sign else self.sign

    @cached_property
    def exchanges_tokens(self) -> bool:
        return any(credential.exchanges_token for credential in self.credentials.values())

    @cached_property
    def carries_user(self) -> bool:
        """Tells whether outgoing calls need the user. Only then does the agent get a `Trust-Context`."""
        return bool(self.pass_user) or self.require_user or self.exchanges_tokens
