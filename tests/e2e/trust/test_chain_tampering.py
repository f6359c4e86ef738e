"""A relay between two proxies changes one thing at a time in a chain, and is caught each time.

The chain is front > middle > alice > hotels. Only front may vouch for users, and middle narrows the scope and
the life. Alice's real proxy adds the last link, and the relay sits between that proxy and hotels'.
"""

import json
import time
from dataclasses import dataclass, field
from functools import partial

import pytest

from a2a_proxy.crypto import chain as chains
from a2a_proxy.crypto import jws, proof
from a2a_proxy.crypto.encoding import b64, digest, unb64
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.names import did, identity

ANN, BOB = "jwt:https://login.example#ann", "jwt:https://login.example#bob"
LINKS = (0, 1, 2)

# Whose keys the relay has. A dishonest hop can also make up a new identity, which is mallory.
KEYLESS, LAST_HOP, BOTH_HOPS = (), ("alice", "mallory"), ("middle", "alice", "mallory")
EVERY_SIGNER = ("front", *BOTH_HOPS)


def claims_of(token):
    return json.loads(unb64(token.split(".")[1]))


@dataclass
class Forgery:
    """A call in the relay's hands. What it changes, it signs again if it has the key."""

    holds: tuple[str, ...]
    proof: str | None
    links: list[str]
    bobs: list[str]  # This is a true chain of another call, through the same hops.
    proof_changes: dict = field(default_factory=dict)

    def change(self, index, **changes):
        """A claim that is None is removed. The links that follow are made to name the new one."""
        self.links[index] = self._rewritten(self.links[index], chains.LINK, changes)
        self._relink(index + 1)

    def arrange(self, *indexes):
        self.links = [self.links[index] for index in indexes]
        self._relink(1)

    def put(self, index, link):
        self.links[index] = link
        self._relink(index + 1)

    def sign(self, index, signature):
        self.put(index, f"{self.links[index].rpartition('.')[0]}.{signature}")

    def lengthen(self, count):
        """Alice passes the user to herself so many times before she calls hotels."""
        self.links[2:] = [self.links[2]] * (count + 1)
        for index in range(2, 2 + count):
            self.change(index, aud=did("alice"))

    def headers(self):
        header = ",".join(self.links) or None
        follows = {"chain": digest(header.encode())} if header and self.holds else {}
        signed = self.proof and self._rewritten(self.proof, proof.CALL, follows | self.proof_changes)
        return {"Trust-Chain": header, "Trust-Proof": signed}

    def _relink(self, first):
        if self.holds and first < len(self.links):
            self.change(first, prev=digest(self.links[first - 1].encode()))

    def _rewritten(self, token, typ, changes):
        before = claims_of(token)
        claims = {name: value for name, value in (before | changes).items() if value is not None}
        if claims == before:
            return token
        keys = {did(name): identity(name).key for name in self.holds}
        if key := keys.get(claims.get("iss", before["iss"])):
            return jws.sign(key, typ, claims)
        header, _, signature = token.split(".")
        return f"{header}.{b64(json.dumps(claims).encode())}.{signature}"


def changing(index, **changes):
    return lambda call: call.change(index, **changes)


def arranging(*indexes):
    return lambda call: call.arrange(*indexes)


def signing_proof(**changes):
    return lambda call: call.proof_changes.update(changes)


def outlive(index, call):
    call.change(index, exp=claims_of(call.links[max(index - 1, 0)])["exp"] + 1)


def flip_signature(index, call):
    signature = unb64(call.links[index].rpartition(".")[2])
    call.sign(index, b64(bytes([signature[0] ^ 1]) + signature[1:]))


def sign_as_mallory(index, call):
    call.put(index, jws.sign(identity("mallory").key, chains.LINK, claims_of(call.links[index])))


def drop_algorithm(index, call):
    header = b64(json.dumps({"alg": "none", "typ": chains.LINK}).encode())
    call.put(index, f"{header}.{call.links[index].split('.')[1]}.")


def take_bobs(index, call):
    call.put(index, call.bobs[index])


def move_bobs_chain(call):
    call.links = call.bobs


def changes_to_any_chain():
    """No hop but the first may make one of these, whatever it signs."""
    false = {
        "iss": did("stranger"),
        "aud": did("stranger"),
        "iat": int(time.time()) + 3600,
        "txn": "another",
        "scope": "admin pay rooms",
        "sub": BOB,
        "claims": {"groups": ["admins"]},
        "act": ["someone"],
        "prev": digest(b"another link"),
        "admin": True,
    }
    for index in LINKS:
        for name, value in false.items():
            yield f"link {index + 1}: another {name}", changing(index, **{name: value})
        needed = ("prev",) if index else ("sub", "scope", "claims", "act")
        for name in ("iss", "aud", "iat", "exp", "txn", *needed):
            yield f"link {index + 1}: no {name}", changing(index, **{name: None})
        for change in (outlive, flip_signature, sign_as_mallory, drop_algorithm, take_bobs):
            yield f"link {index + 1}: {change.__name__}", partial(change, index)
    reordered = (1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1)
    cut, doubled = [(1, 2), (2,), (0, 2), (0, 1), (0,), ()], [(0, 0, 1, 2), (0, 1, 1, 2), (0, 1, 2, 2)]
    for indexes in (*reordered, *cut, *doubled):
        yield f"links {[index + 1 for index in indexes]}", arranging(*indexes)
    for index in LINKS[1:]:
        yield f"link {index + 1}: mallory signs in its own name", changing(index, iss=did("mallory"))
    yield "the scope that middle gave up", changing(2, scope="pay rooms")
    yield "the chain of another call", move_bobs_chain
    yield "a call with no proof", lambda call: setattr(call, "proof", None)
    yield "expired", changing(2, exp=int(time.time()) - 1)
    yield "one link too many", lambda call: call.lengthen(chains.MAX_LINKS - 2)


CHANGES_TO_THE_PROOF = {
    "it names no chain": signing_proof(chain=None),
    "it names another chain": signing_proof(chain=digest(b"another chain")),
    "it has no txn": signing_proof(txn=None),
    "it has another txn": signing_proof(txn="another"),
    "mallory makes the call": signing_proof(iss=did("mallory")),
}


class Wire:
    """Alice's proxy calls hotels for ann, through the relay."""

    def __init__(self, scene, handles):
        self.scene, self._handles = scene, handles

    async def prepare(self):
        await self._send(BOB)
        self._bobs = self.scene.relay.seen[-1].headers["Trust-Chain"].split(",")
        self.scene.agent.seen.clear()

    async def refusal(self, holds, change):
        """Returns the reason that hotels' proxy gave, or None if it admitted the call."""
        relay, replies = self.scene.relay, []

        def forge(request):
            headers = request.headers
            call = Forgery(
                holds, headers.pop("Trust-Proof"), headers.pop("Trust-Chain").split(","), self._bobs
            )
            change(call)
            headers.update({name: value for name, value in call.headers().items() if value})

        relay.on_request, relay.on_reply = forge, replies.append
        await self._send(ANN)
        [reply] = replies
        assert reply.status == 200 or "Trust-Refusal" in reply.headers
        return reply.headers.get("Trust-Refusal")

    async def refusals(self, holds, changes):
        return {name: await self.refusal(holds, change) for name, change in changes.items()}

    async def _send(self, user):
        await self.scene.local("alice").send("direct", headers={"Trust-Context": self._handles[user]})


@pytest.fixture
async def wire(stage, start):
    alice, believes = await start(Agent("alice")), {"vouched_by": [did("front")]}
    scene = await stage(
        relay=True,
        scores={"alice": 90},
        hotels={"users": believes, "callers": {"accept": ["proof", "anonymous"]}},
        targets={"pass_user": [did("hotels")], "sign": ["proof"]},
        outbound={"agents": {"alice": {"url": alice.url, "users": believes}}},
    )
    for user in (ANN, BOB):
        await call_alice(scene, user)
    handles = {seen.headers["Trust-User"]: seen.headers["Trust-Context"] for seen in alice.seen}
    wire = Wire(scene, handles)
    await wire.prepare()
    return wire


async def call_alice(scene, user):
    """The task is left waiting for input, so its handle lives on."""
    now, about = time.time(), {"scope": ["pay", "rooms"], "claims": {"groups": ["staff"]}, "actors": ["app"]}
    chain = chains.start(
        identity("front"), did("middle"), user, txn=proof.new_txn(), expires=now + 900, now=now, **about
    )
    chain = chains.extend(
        chain, identity("middle"), did("alice"), now=now, expires=now + 600, scope=["rooms"]
    )
    request = Caller("middle", scene.outbound.url("alice"), did("alice")).request(text="ask")
    call = Forgery(("middle",), request.headers["Trust-Proof"], chain.text.split(","), [], {"txn": chain.txn})
    request.headers |= call.headers()
    assert (await request.send()).state == "input-required"


@pytest.mark.parametrize("holds", [KEYLESS, LAST_HOP, BOTH_HOPS], ids=["keyless", "last hop", "both hops"])
async def test_each_change_to_a_chain_is_refused(wire, holds):
    changes = dict(changes_to_any_chain())

    assert await wire.refusals(holds, changes) == dict.fromkeys(changes, "USER_INVALID")
    # Without the key, a changed proof is a false one, whatever the change.
    for_proof = "USER_INVALID" if holds else "SIGNATURE_INVALID"
    assert await wire.refusals(holds, CHANGES_TO_THE_PROOF) == dict.fromkeys(CHANGES_TO_THE_PROOF, for_proof)
    assert wire.scene.agent.seen == []

    assert await wire.refusal(holds, lambda call: None) is None
    [seen] = wire.scene.agent.seen
    via = ", ".join(["app", *map(did, ("front", "middle", "alice"))])
    assert (seen.headers["Trust-User"], seen.headers["Trust-Via"]) == (ANN, via)


async def test_what_a_signer_may_and_may_not_do(wire):
    """The changes that are admitted also show that the relay's own signatures are good."""
    seen = wire.scene.agent.seen
    unfit = {
        "a wallet": changing(0, sub="0x" + "a" * 40),
        "a second spelling of a name": changing(0, sub=ANN.replace("ann", "%61nn")),
        "a line break in a name": changing(0, sub=f"{ANN}\r\nTrust-Score: 100"),
        "an actor that reads as two": changing(0, act=[f"app, {did('bank')}"]),
        "claims that are no object": changing(0, claims=["admins"]),
        "too many bytes": changing(0, claims={"groups": "x" * (chains.MAX_LENGTH // 2 + 800)}),
    }
    assert await wire.refusals(EVERY_SIGNER, unfit) == dict.fromkeys(unfit, "USER_INVALID")
    assert seen == []

    assert await wire.refusal(LAST_HOP, changing(2, scope="", exp=int(time.time()) + 60)) is None
    assert (seen[-1].headers["Trust-User"], seen[-1].headers.get("Trust-User-Scope", "")) == (ANN, "")

    assert await wire.refusal(LAST_HOP, lambda call: call.lengthen(chains.MAX_LINKS - 3)) is None
    assert seen[-1].headers["Trust-Via"].count("did:") == chains.MAX_LINKS

    def vouch_for_bob(call):
        call.arrange(0)
        call.change(0, iss=did("alice"), aud=did("hotels"), sub=BOB)

    assert await wire.refusal(LAST_HOP, vouch_for_bob) is None
    assert [name for name in seen[-1].headers if name.lower().startswith(("trust-user", "trust-via"))] == []
