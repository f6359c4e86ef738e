"""Builds tests/vectors/chain.json. `python -m tests.crypto.published_chains` rewrites it.

Each invalid case has one fault. Everything else in it is signed afresh, as a dishonest hop would do.
"""

import json
from unittest.mock import patch

from a2a_proxy.crypto import chain, jws, proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity, Key
from tests.crypto.vectors import FOLDER

NOW = 1_767_225_600
SEEDS = {"travel": "01" * 32, "hotels": "02" * 32, "rooms": "03" * 32, "stranger": "04" * 32}
TRAVEL, HOTELS, ROOMS, STRANGER = (Identity(key.did, key) for key in map(Key.parse, SEEDS.values()))
USER, TXN = "jwt:https://login.example#alice", "0123456789abcdef0123456789abcdef"
COVERED = {"target": "", "ver": "1.0", "ext": "", "body": digest(b"{}")}
ABSENT = object()


def link(signer, claims, typ=chain.LINK):
    return jws.sign(signer.key, typ, {name: value for name, value in claims.items() if value is not ABSENT})


def first(signer=TRAVEL, typ=chain.LINK, **changes):
    claims = {"iss": TRAVEL.did, "aud": HOTELS.did, "iat": NOW, "exp": NOW + 600, "txn": TXN}
    return link(signer, claims | {"scope": "book read", "sub": USER} | changes, typ)


def then(text, signer=HOTELS, **changes):
    claims = {"iss": HOTELS.did, "aud": ROOMS.did, "iat": NOW, "exp": NOW + 600, "txn": TXN}
    return f"{text},{link(signer, claims | {'prev': digest(text.split(',')[-1].encode())} | changes)}"


def call(text, sender=HOTELS, receiver=ROOMS, **claims):
    claims = {"txn": TXN, "chain": digest((text or "").encode())} | claims
    with patch("secrets.token_hex", return_value="0" * 32):
        token = proof.sign_call(sender, receiver.did, COVERED, NOW, **claims)
    return {"trust_chain": text, "call_proof": token}


def direct(text, **claims):
    return call(text, TRAVEL, HOTELS, **claims)


def to_and_fro(count):
    text = first()
    for number in range(1, count):
        sender, receiver = (HOTELS, TRAVEL) if number % 2 else (TRAVEL, HOTELS)
        text = then(text, sender, iss=sender.did, aud=receiver.did)
    return call(text, sender, receiver)


def padded(length):
    """Returns a chain of just this length."""
    room = (length - len(then(first(claims={"pad": ""})))) * 3 // 4
    near = (then(first(claims={"pad": "x" * size})) for size in range(room - 2, room + 3))
    return next(text for text in near if len(text) == length)


def valid():
    started = {"txn": TXN, "expires": NOW + 600, "now": NOW, "scope": ["read", "book"]}
    one = chain.start(TRAVEL, HOTELS.did, USER, **started)
    shared = {"claims": {"groups": ["staff"]}, "actors": ["jwt:https://login.example#portal"]}
    full = chain.start(TRAVEL, HOTELS.did, USER, **started, **shared)
    narrowed = chain.extend(full, HOTELS, ROOMS.did, now=NOW, expires=NOW + 60, scope=["read"])
    return {
        "one link": direct(one.text),
        "two links": call(chain.extend(one, HOTELS, ROOMS.did, now=NOW).text),
        "claims, an actor, and a narrower scope and life": call(narrowed.text),
        "no scope": direct(first(scope="")),
        "a clock that is 30 s ahead": direct(first(iat=NOW + 30)),
        "the last second": direct(first(exp=NOW + 1)),
        "eight actors": direct(first(act=[f"actor {number}" for number in range(8)])),
        "the most links": to_and_fro(8),
        "the most bytes": call(padded(6144)),
    }


def invalid():
    """Returns each case with the rule of docs/proof.md that it breaks, and words of our refusal."""
    two = then(first())
    one, second = two.split(",")
    three = then(two, ROOMS, iss=ROOMS.did, aud=HOTELS.did)
    narrow = then(first(), scope="read")
    widened_again = then(narrow, ROOMS, iss=ROOMS.did, aud=HOTELS.did, scope="book")
    middle_forged = then(then(first(), STRANGER), ROOMS, iss=ROOMS.did, aud=HOTELS.did)
    return {
        "too many bytes": ("size", "longer than", call(padded(6145))),
        "too many links": ("size", "more than 8 links", to_and_fro(9)),
        "an empty header": ("form", "link 1 is unusable", direct("")),
        "a space after the comma": ("form", "link 2 is unusable", call(f"{one}, {second}")),
        "a last comma": ("form", "link 3 is unusable", call(two + ",")),
        "padding": ("form", "link 1 is unusable", direct(one + "==")),
        "another type": ("form", "its header must be", direct(first(typ=proof.CALL))),
        "the first link cut off": ("members", "cut or reordered", call(second)),
        "the links reversed": ("members", "cut or reordered", direct(f"{second},{one}")),
        "an unknown claim": ("members", "claim 'admin'", direct(first(admin=True))),
        "a later user": ("members", "claim 'sub'", call(then(one, sub="jwt:https://login.example#bob"))),
        "later claims": ("members", "claim 'claims'", call(then(one, claims={"groups": ["admin"]}))),
        "a later actor": ("members", "claim 'act'", call(then(one, act=["portal"]))),
        "an issuer that is no DID": ("types", "DID in `iss`", call(then(first(iss="travel")))),
        "two audiences": ("types", "DID in `aud`", direct(first(aud=[HOTELS.did, ROOMS.did]))),
        "a time in words": ("types", "seconds in `iat`", direct(first(iat=str(NOW)))),
        "no end": ("types", "seconds in `exp`", direct(first(exp=ABSENT))),
        "a scope that is a list": ("types", "`scope` of link 1", direct(first(scope=["read"]))),
        "a line break in the scope": ("types", "`scope` of link 2", call(then(one, scope="read\nbook"))),
        "a wallet": ("first", "jwt:ISSUER#SUBJECT", direct(first(sub="0x" + "ab" * 20))),
        "a line break in the user": ("first", "jwt:ISSUER#SUBJECT", direct(first(sub=USER + "\n"))),
        "a second spelling of the user": ("first", "percent-encoded", direct(first(sub=USER[:-1] + "%65"))),
        "a space after the user": ("first", "percent-encoded", direct(first(sub=USER + " "))),
        "no first scope": ("first", "needs a `scope`", direct(first(scope=ABSENT))),
        "no txn": ("first", "needs a `txn`", direct(first(txn=ABSENT), txn="")),
        "claims that are a list": ("first", "not an object", direct(first(claims=["staff"]))),
        "actors that are no list": ("first", "list of names", direct(first(act="portal"))),
        "a comma in an actor": ("first", "list of names", direct(first(act=[f"portal,{ROOMS.did}"]))),
        "nine actors": ("first", "more than 8 actors", direct(first(act=list("abcdefghi")))),
        "a middle link cut out": (
            "order",
            "does not follow",
            call(f"{one},{three.split(',')[2]}", ROOMS, HOTELS),
        ),
        "another user's first link": ("order", "does not follow", call(f"{first(sub=USER + '2')},{second}")),
        "a link by a stranger": ("order", "not given", call(then(one, STRANGER, iss=STRANGER.did), STRANGER)),
        "another txn in a link": ("order", "changes the `txn`", call(then(one, txn="other"))),
        "a longer life": ("narrowing", "outlives", call(then(one, exp=NOW + 601))),
        "a wider scope": ("narrowing", "scope by 'pay'", call(then(one, scope="pay read"))),
        "a scope regained": ("narrowing", "link 3 widens", call(widened_again, ROOMS, HOTELS)),
        "no header": ("call", "header is missing", call(None, chain=digest(two.encode()))),
        "no claim in the proof": ("call", "only beside", call(two, chain="")),
        "no proof": ("call", "only beside", {"trust_chain": two, "call_proof": None}),
        "moved to another call": ("call", "changed, cut or moved", call(two, chain=digest(narrow.encode()))),
        "presented by a stranger": ("call", "last link is by", call(two, STRANGER)),
        "misdirected": ("call", "last link is for", call(two, HOTELS, STRANGER)),
        "another txn in the proof": ("call", "`txn` is not that", call(two, txn="other")),
        "expired": ("time", "expired", direct(first(exp=NOW))),
        "expired by a later link": ("time", "expired", call(then(one, exp=NOW))),
        "a first link from the future": ("time", "link 1 is dated", call(then(first(iat=NOW + 31)))),
        "a last link from the future": ("time", "link 2 is dated", call(then(one, iat=NOW + 31))),
        "a forged first link": ("signature", "link 1 was not signed", call(then(first(STRANGER)))),
        "a forged middle link": ("signature", "link 2 was not signed", call(middle_forged, ROOMS, HOTELS)),
        "a forged last link": ("signature", "link 2 was not signed", call(then(one, STRANGER))),
    }


def _meaning(text):
    read = chain.parse(text)
    return {name: getattr(read, name) for name in ("user", "via", "claims", "scope", "expires")}


def build():
    vectors = {
        "about": "For docs/proof.md. Each call_proof is valid by itself. Test keys only.",
        "now": NOW,
        "keys": {name: {"seed": seed, "did": Key.parse(seed).did} for name, seed in SEEDS.items()},
        "valid": [
            {"name": name, **case, "means": _meaning(case["trust_chain"])} for name, case in valid().items()
        ],
        "invalid": [
            {"name": name, "rule": rule, "advice": advice, **case}
            for name, (rule, advice, case) in invalid().items()
        ],
    }
    return json.dumps(vectors, indent=1) + "\n"


if __name__ == "__main__":
    (FOLDER / "chain.json").write_text(build())
