"""Reads the options of `explain` that describe a user: a token's subject, a user chain or a delegation."""

import json
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from a2a_proxy.cli.common import fail
from a2a_proxy.cli.options import blame, wallet_address
from a2a_proxy.config import parse
from a2a_proxy.config.files import read_secret
from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import chain as chains
from a2a_proxy.crypto import delegation, did
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.crypto.money import Money
from a2a_proxy.pipeline.inbound.authn import token_user
from a2a_proxy.pipeline.inbound.authn.chain import user_of
from a2a_proxy.policy import users
from a2a_proxy.policy.explanation.common import Carried
from a2a_proxy.policy.facts import Caller, User
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason, Refusal

_SUPPOSED_TOKEN = "supposed"


def _supposed_user(
    agent: Agent,
    name: str,
    scopes: Sequence[str],
    via: Sequence[str],
    claims: dict[str, Any],
    caller: Caller | None,
) -> Carried:
    """Makes up a user. It has a token if there is no `via` and the agent accepts its issuer, or else a chain.

    `caller` is None for a question on a target, where it is not known who called the agent.
    """
    if not (known := caller_names.read(name)):
        fail("--user: expected jwt:ISSUER#SUBJECT", 2)
    with blame("--via"):
        signers = tuple(parse.did(each.strip()) for each in via)
    name, scope = known[0], tuple(" ".join(scopes).split())
    if caller and not caller.did and caller.name != name:
        fail("--user: a user comes with a caller that signs, or is the caller itself.", 2)
    settings = users.issuer_of(agent, name)
    if not signers and (caller is None or settings):
        shared = token_user.shared_claims(claims, settings) if settings else claims
        return Carried(by_token=User(name, math.inf, scope, shared, token=_SUPPOSED_TOKEN))
    if caller and caller.method != "proof":
        cause = "--via is given" if signers else "no entry of callers.jwt for its issuer has `users: true`"
        fail(f"--user: {cause}, so this user needs a chain, and only a caller with a proof brings one.", 2)
    if caller and caller.name not in signers[-1:]:
        signers += (caller.name,)
    return Carried(by_chain=User(name, math.inf, scope, claims, signers=signers))


def _signed_chain(path: Path, agent: Agent, caller: Caller | None) -> Carried:
    """Checks a chain as the server does, but for the signatures of did:webs, which would take a fetch."""
    with blame("--chain"):
        text = read_secret(path).text
    try:
        chain = chains.parse(text)
        sender = caller.name if caller else chain.signers[-1]
        proof = {"iss": sender, "aud": agent.did, "chain": chain.hash, "txn": chain.txn}
        chains.read(text, proof if caller is None or caller.method == "proof" else {}, time.time())
        for number, signer in enumerate(chain.signers, 1):
            if not signer.startswith("did:web:"):
                chains.verify_link(chain, number, did.spelled_keys(signer))
        return Carried(by_chain=user_of(chain))
    except Refusal as refusal:
        return Carried(invalid=refusal.again())
    except ValueError as error:
        return Carried(invalid=Refusal(Reason.USER_INVALID, f"a signer of the chain has no key: {error}"))


def carried(
    agent: Agent,
    user: str | None,
    scopes: Sequence[str],
    via: Sequence[str],
    chain: Path | None,
    claims: dict[str, Any],
    caller: Caller | None,
) -> Carried:
    """Returns the users that the call's token and chain would name."""
    if chain:
        return _signed_chain(chain, agent, caller)
    if not user and caller and caller.method == "jwt" and users.issuer_of(agent, caller.name):
        user = caller.name
    return _supposed_user(agent, user, scopes, via, claims, caller) if user else Carried()


def signed_grant(path: Path, caller: Caller) -> Grant | Refusal:
    """Reads either form that `delegate` prints, and verifies it as the server does."""
    with blame("--delegation"):
        text = read_secret(path).text
    try:
        envelope = json.loads(text if text.startswith("{") else unb64(text.rstrip("=")))
    except (ValueError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        fail(f"--delegation: {path} is not the JSON or the header that `a2a-proxy delegate` prints{cause}", 2)
    try:
        return delegation.recover(*delegation.read(envelope, caller.name, time.time()))
    except Refusal as refusal:
        return refusal.again()


def supposed_grant(user: str, scopes: list[str] | None, limit: str | None) -> Grant:
    if not user.strip().lower().startswith("0x"):
        fail("--user: expected a wallet's address, or jwt:ISSUER#SUBJECT", 2)
    with blame("--limit"):
        money = Money.parse(limit) if limit else None
    return Grant(wallet_address(user), "", " ".join(" ".join(scopes or "*").split()), 0, money)
