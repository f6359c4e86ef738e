"""The signed chain that carries a user from proxy to proxy, in `Trust-Chain`. docs/proof.md specifies it.

`start` and `extend` write one. A receiver calls `read`, and then `verify_link` with the keys of each signer.
Every failure is the refusal USER_INVALID.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from a2a_proxy.crypto import jws
from a2a_proxy.crypto.did import is_did
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.crypto.proof import SKEW_SECONDS, is_txn
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

LINK = "trust-link-v1+jwt"
SEPARATOR = ","

MAX_LINKS = 8
MAX_LENGTH = 6 * 1024  # With its proof, this stays within the 8 KiB that gRPC allows all metadata.
MAX_ACTORS = 8

_OF_EVERY_LINK = frozenset({"iss", "aud", "iat", "exp", "scope", "txn"})
_OF_FIRST_LINK = _OF_EVERY_LINK | {"sub", "claims", "act"}
_OF_LATER_LINKS = _OF_EVERY_LINK | {"prev"}

_USER = re.compile(r"jwt:[^#]+#.+")

# These go into headers, so they are printable ASCII. An actor has no comma, which parts those of Trust-Via.
_ACTOR = re.compile(r"(?! )(?:(?!,)[ -~])+(?<! )")
_WORD = re.compile(r"[!-~]+")
_SCOPE = re.compile(r"(?:[!-~]+(?: [!-~]+)*)?")


@dataclass(frozen=True, slots=True)
class UserChain:
    """Well-formed links that follow each other. Only `verify_link` shows that they were signed."""

    text: str  # the header's value
    links: tuple[jws.Unverified, ...]

    @property
    def hash(self) -> str:
        """Returns the `chain` claim of the call's proof."""
        return digest(self.text.encode())

    @property
    def user(self) -> str:
        return str(self.links[0].claims["sub"])

    @property
    def claims(self) -> dict[str, Any]:
        """Returns the user's claims that the first signer shared."""
        return dict(self.links[0].claims.get("claims", {}))

    @property
    def txn(self) -> str:
        return str(self.links[0].claims["txn"])

    @property
    def signers(self) -> tuple[str, ...]:
        """Returns the signers' DIDs in order. The first one vouches for the user."""
        return tuple([link.claims["iss"] for link in self.links])

    @property
    def actors(self) -> tuple[str, ...]:
        """Returns those that the user's token named as acting for the user, first to last."""
        return tuple(self.links[0].claims.get("act", ()))

    @property
    def via(self) -> tuple[str, ...]:
        """Returns all who acted for the user, first to last: the token's actors, and then the signers."""
        return self.actors + self.signers

    @property
    def audience(self) -> str:
        return str(self.links[-1].claims["aud"])

    @property
    def expires(self) -> int:
        return int(self.links[-1].claims["exp"])

    @property
    def scope(self) -> tuple[str, ...]:
        """Returns the scopes of the last link that states any."""
        stated = [link.claims["scope"] for link in self.links if "scope" in link.claims]
        return tuple(stated[-1].split())

    @property
    def earlier(self) -> "UserChain | None":
        """Returns the chain that the last link extends, if there is one."""
        text = self.text.rpartition(SEPARATOR)[0]
        return UserChain(text, self.links[:-1]) if text else None


def start(
    sender: Identity,
    audience: str,
    user: str,
    *,
    txn: str,
    expires: float,
    now: float,
    scope: Iterable[str] = (),
    claims: Mapping[str, Any] | None = None,
    actors: Sequence[str] = (),
) -> UserChain:
    """Vouches for a user whose token the sender's proxy has verified. `actors` are first to last.

    A scope that is no word of printable ASCII is left out.
    """
    link = _link(sender, audience, txn, expires, now)
    link |= {"scope": _words(filter(_WORD.fullmatch, scope)), "sub": user}
    if claims:
        link["claims"] = dict(claims)
    if actors:
        link["act"] = list(actors)
    return _live(parse(jws.sign(sender.key, LINK, link)), now)


def extend(
    chain: UserChain,
    sender: Identity,
    audience: str,
    *,
    now: float,
    expires: float | None = None,
    scope: Iterable[str] | None = None,
) -> UserChain:
    """Adds the sender's link. `expires` and `scope` narrow the chain's, and what would widen is left out."""
    ends = chain.expires if expires is None else min(expires, chain.expires)
    link = _link(sender, audience, chain.txn, ends, now) | {"prev": _hash(chain.links[-1])}
    if scope is not None and (kept := set(scope) & set(chain.scope)) != set(chain.scope):
        link["scope"] = _words(kept)
    token = jws.sign(sender.key, LINK, link)
    _check_size(text := chain.text + SEPARATOR + token)
    last = _parse_link(token, len(chain.links) + 1)
    _check_follows(chain.links[-1], last.claims, len(chain.links) + 1)
    return _live(UserChain(text, (*chain.links, last)), now)


def read(text: str | None, call: Mapping[str, Any], now: float) -> UserChain | None:
    """Makes every check that needs no key. Returns None for a call that neither has nor names a chain.

    `call` is the claims of the call's verified proof, and is empty if there is no proof.
    """
    if text is None:
        if "chain" in call:
            raise _invalid("the call's proof names a chain, and the header is missing; let it pass unchanged")
        return None
    chain = parse(text)
    check_call(chain, call)
    return _live(chain, now)


def check_call(chain: UserChain, call: Mapping[str, Any]) -> None:
    """Checks that the chain is the one of the call whose proof has these claims."""
    if "chain" not in call:
        raise _invalid("it counts only beside a Trust-Proof whose `chain` claim is its hash")
    if call["chain"] != chain.hash:
        raise _invalid("it is not the chain that the call's proof names; it was changed, cut or moved")
    if (sender := chain.links[-1].claims["iss"]) != call["iss"]:
        raise _invalid(f"its last link is by {sender}, and the call by {call['iss']}")
    if chain.audience != call["aud"]:
        raise _invalid(f"its last link is for {chain.audience}, and the call for {call['aud']}")
    if chain.txn != call.get("txn"):
        raise _invalid("its `txn` is not that of the call's proof")


def verify_link(chain: UserChain, number: int, keys: Collection[bytes]) -> None:
    """Checks the signature of one link, counted from 1, so that a receiver can look keys up as it goes."""
    link = chain.links[number - 1]
    if not link.signed_by(keys):
        raise _invalid(f"link {number} was not signed by {link.claims['iss']}")


def parse(text: str) -> UserChain:
    """Makes the checks that need neither a key, a call nor a clock."""
    _check_size(text)
    links = [_parse_link(token, number) for number, token in enumerate(text.split(SEPARATOR), 1)]
    _check_first(links[0].claims)
    scope = set(links[0].claims["scope"].split())
    for number, (before, link) in enumerate(pairwise(links), 2):
        _check_follows(before, link.claims, number)
        if "scope" in link.claims:
            wider, scope = scope, set(link.claims["scope"].split())
            if not scope <= wider:
                raise _invalid(f"link {number} widens the scope by {quoted(_words(scope - wider))}")
    return UserChain(text, tuple(links))


def _check_size(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise _invalid(f"it is longer than {MAX_LENGTH} bytes; share fewer claims, or pass fewer agents")
    if text.count(SEPARATOR) >= MAX_LINKS:
        raise _invalid(f"it has more than {MAX_LINKS} links; look for agents that call each other in a loop")


def _parse_link(token: str, number: int) -> jws.Unverified:
    try:
        link = jws.parse(token, LINK)
    except ValueError as error:
        raise _invalid(f"link {number} is unusable: {error}") from None
    claims = link.claims
    if number == 1 and "prev" in claims:
        raise _invalid("its first link follows another; the chain was cut or reordered")
    if not (known := _OF_FIRST_LINK if number == 1 else _OF_LATER_LINKS).issuperset(claims):
        raise _invalid(f"link {number} may not have the claim {quoted(min(claims.keys() - known))}")
    for name in ("iss", "aud"):
        if not is_did(claims.get(name)):
            raise _invalid(f"link {number} needs a DID in `{name}`")
    for name in ("iat", "exp"):
        if type(claims.get(name)) is not int:
            raise _invalid(f"link {number} needs whole seconds in `{name}`")
    if "scope" in claims and not _matches(_SCOPE, claims["scope"]):
        raise _invalid(f"the `scope` of link {number} is not words of printable ASCII")
    return link


def _check_first(claims: dict[str, Any]) -> None:
    if not _matches(_USER, claims.get("sub")):
        raise _invalid("its first link needs a user of the form jwt:ISSUER#SUBJECT in `sub`")
    if not caller_names.is_of_token(claims["sub"]):  # A second spelling would get past `users.deny`.
        raise _invalid("its user is not percent-encoded as in Trust-Caller")
    if "scope" not in claims:
        raise _invalid("its first link needs a `scope`, which may be empty")
    if not is_txn(claims.get("txn")):
        raise _invalid("its first link needs a `txn` of at most 64 letters, digits, `-` and `_`")
    if not isinstance(claims.get("claims", {}), dict):
        raise _invalid("the `claims` of its first link are not an object")
    actors = claims.get("act", [])
    if not (isinstance(actors, list) and all(_matches(_ACTOR, actor) for actor in actors)):
        raise _invalid("the `act` of its first link is not a list of names")
    if len(actors) > MAX_ACTORS:
        raise _invalid(f"its first link names more than {MAX_ACTORS} actors")


def _check_follows(before: jws.Unverified, claims: dict[str, Any], number: int) -> None:
    if claims.get("prev") != _hash(before):
        raise _invalid(f"link {number} does not follow the one before it; the chain was changed or reordered")
    if claims["iss"] != before.claims["aud"]:
        raise _invalid(f"link {number} is by {claims['iss']}, to whom the link before it was not given")
    if claims.get("txn") != before.claims["txn"]:
        raise _invalid(f"link {number} changes the `txn`")
    if claims["exp"] > before.claims["exp"]:
        raise _invalid(f"link {number} outlives the link before it")


def _live(chain: UserChain, now: float) -> UserChain:
    if now >= chain.expires:
        raise _invalid("it has expired, with the user's token or a hop's limits.context; call afresh")
    for number, link in enumerate(chain.links, 1):
        if link.claims["iat"] > now + SKEW_SECONDS:
            raise _invalid(f"link {number} is dated more than {SKEW_SECONDS} s ahead; check the clocks")
    return chain


def _link(sender: Identity, audience: str, txn: str, expires: float, now: float) -> dict[str, Any]:
    return {"iss": sender.did, "aud": audience, "iat": int(now), "exp": int(expires), "txn": txn}


def _hash(link: jws.Unverified) -> str:
    return digest(link.token.encode())


def _words(scope: Iterable[str]) -> str:
    return " ".join(sorted(set(scope)))


def _matches(form: re.Pattern[str], value: object) -> bool:
    return isinstance(value, str) and form.fullmatch(value) is not None


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.USER_INVALID, f"Trust-Chain is not valid: {cause}")
