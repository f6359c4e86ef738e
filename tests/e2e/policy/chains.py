"""Chains as the proxies of a cast would sign them, and requests that carry one."""

import time

from a2a_proxy.crypto import chain, jws, proof
from a2a_proxy.crypto.keys import Identity
from tests.support.names import identity

ANN, BEN = "jwt:https://login.example#ann", "jwt:https://login.example#ben"


def chain_of(*signers, to, user=ANN, lasts=600, **first):
    """Signers are names or identities, and `first` is more for the first link, such as `scope`."""
    signers = [each if isinstance(each, Identity) else identity(each) for each in signers]
    audiences, now = [*(each.did for each in signers[1:]), to], time.time() + min(0, 2 * lasts)
    made = chain.start(signers[0], audiences[0], user, txn="t1", expires=now + abs(lasts), now=now, **first)
    for signer, audience in zip(signers[1:], audiences[1:], strict=True):
        made = chain.extend(made, signer, audience, now=now)
    return made


def resigned(request, name="alice", **claims):
    """Returns the signed request with these claims in its proof too."""
    before = jws.parse(request.headers["Trust-Proof"], proof.CALL).claims
    request.headers["Trust-Proof"] = jws.sign(identity(name).key, proof.CALL, before | claims)
    return request


def carrying(request, made, name="alice"):
    """Returns the signed request of `name` with the chain, as its proxy would send it."""
    request.headers["Trust-Chain"] = made.text
    return resigned(request, name, chain=made.hash, txn=made.txn)
