"""Rows for the user of an inbound call, who is known by a token or by a chain."""

import json

from a2a_proxy.wire.trust_metadata import KEY
from tests.e2e.matrix.table import NOT_A2A, OUTBOUND, Gap, row
from tests.e2e.policy.chains import ANN, BEN, carrying, chain_of
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.audit import exported
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.wallet import Wallet

NO_OWN_CHAIN = Gap("an outbound proxy signs a chain only for a handle, which has rows of its own", OUTBOUND)
VOUCHED = {"vouched_by": [did("front")]}


def chained(cell, *arguments, signers=("front", "middle", "alice"), user=ANN, lasts=600, **options):
    made = chain_of(*signers, to=audience(cell), user=user, lasts=lasts, scope=["rooms"], claims={"g": ["é"]})
    return carrying(cell.request(*arguments, **options), made)


def audience(cell):
    return did("gate" if cell.gateway else "hotels")


async def told(cell, request):
    """Sends a request that must be admitted, and returns the caller, user and actors that the agent got."""
    reply = await request.send()
    assert reply.refusal is None, reply
    return tuple(cell.seen[-1].headers.get(f"Trust-{name}") for name in ("Caller", "User", "Via"))


@row("For whom", NO_OWN_CHAIN)
async def for_whom(cell):
    issuer = await cell.start(Issuer())
    callers = {"accept": ["proof", "jwt"], "jwt": issuer.settings | {"users": True}}
    await cell.open({"callers": callers, "users": VOUCHED})
    token, subject, alice = (
        {"Authorization": f"Bearer {issuer.token()}"},
        f"jwt:{issuer.url}#ann",
        did("alice"),
    )

    assert await told(cell, cell.request(sign=UNSIGNED, headers=token)) == (subject, subject, None)
    assert await told(cell, cell.request(headers=token)) == (alice, subject, alice)
    assert await told(cell, chained(cell, signers=["middle", "alice"])) == (alice, None, None)
    assert await told(cell, chained(cell)) == (alice, ANN, f"{did('front')}, {did('middle')}, {alice}")
    headers = cell.seen[-1].headers
    assert (headers["Trust-User-Scope"], json.loads(headers["Trust-User-Claims"])) == ("rooms", {"g": ["é"]})
    assert "Trust-Chain" not in headers

    stripped, moved, swapped = chained(cell), cell.request(), chained(cell)
    moved.headers["Trust-Chain"] = stripped.headers.pop("Trust-Chain")
    swapped.headers["Trust-Chain"] = chained(cell, user=BEN).headers["Trust-Chain"]
    misdirected = carrying(cell.request(), chain_of("front", "alice", to=did("bob")))
    for request in (
        stripped,
        moved,
        swapped,
        misdirected,
        chained(cell, lasts=-5),
        chained(cell, headers=token),
    ):
        await cell.refuses_request("USER_INVALID", request)
    await exported(cell.guard)


@row("For whom: a caller's own word is nobody's")
async def own_word(cell):
    await cell.open({"users": {"vouched_by": [did("alice")]}})
    claimed = {"Trust-User": ANN, "Trust_User": ANN, "Trust-Via": did("front"), "Trust-User-Claims": "{}"}
    if cell.outbound:
        claimed["Trust-Chain"] = chain_of("alice", to=did("hotels")).text

    await cell.admits(headers=claimed)

    assert not {name.lower() for name in claimed} & {name.lower() for name in cell.seen[0].headers}


@row("users.required")
async def required(cell):
    await cell.open({"users": VOUCHED | {"required": True}})
    await cell.refuses("USER_REQUIRED")
    if cell.binding != "HTTP":
        await cell.admits(delegation=Wallet("ann").delegate(did("alice")))
    if not cell.outbound:
        reply = await cell.refuses_request("USER_REQUIRED", chained(cell, signers=["alice"]))
        assert "users.vouched_by" in reply.error["message"]
        assert (await told(cell, chained(cell)))[1] == ANN


@row("users: who are no wallets, and callers.deny along their chain", NO_OWN_CHAIN)
async def lists(cell):
    users = VOUCHED | {"allow": ["jwt:https://login.example#*"], "deny": [BEN]}
    await cell.open({"users": users, "callers": {"deny": [did("bob")]}})

    assert (await told(cell, chained(cell)))[1] == ANN
    await cell.refuses_request("USER_DENIED", chained(cell, user=BEN))
    await cell.refuses_request("USER_DENIED", chained(cell, user="jwt:https://other.example#ann"))
    await cell.refuses_request("CALLER_DENIED", chained(cell, signers=["front", "bob", "alice"]))


@row("Yours only: for one user of one caller", NO_OWN_CHAIN, NOT_A2A)
async def yours_only(cell):
    await cell.open({"users": VOUCHED, "webhooks": {"allow": ["*"]}})
    hers = await chained(cell, text="ask").send()

    for operation in ("get", "cancel", "subscribe", "send"):
        await cell.refuses_request("TASK_NOT_FOUND", chained(cell, operation, hers.task, user=BEN))
    await cell.refuses_request("TASK_NOT_FOUND", chained(cell, user=BEN, context=hers.context))
    await cell.refuses_request("TASK_NOT_FOUND", chained(cell, "list_push", hers.task, user=BEN))
    await cell.refuses("TASK_NOT_FOUND", "get", hers.task)
    assert (await chained(cell, "get", hers.task).send()).task == hers.task
    if cell.version == "1.0":
        listed = [
            (await chained(cell, "list", user=user).send()).result.get("tasks", []) for user in (ANN, BEN)
        ]
        assert [[task["id"] for task in tasks] for tasks in listed] == [[hers.task], []]


@row("users.in_metadata", NOT_A2A)
async def in_metadata(cell):
    await cell.open({"users": VOUCHED | {"in_metadata": True}})
    forged = {KEY: {"user": "forged"}, KEY.upper(): {"user": "forged"}, "own": "kept"}
    options = {"text": "ask", "metadata": forged, "params": {"metadata": forged}}
    facts = {"method": "proof", "caller": did("alice"), "score": 90}

    reply = await (cell.request(**options) if cell.outbound else chained(cell, **options)).send()

    if not cell.outbound:
        via = [did(name) for name in ("front", "middle", "alice")]
        facts |= {"user": ANN, "scope": "rooms", "claims": {"g": ["é"]}, "via": via}
    metadata = reply.result["history"][0]["metadata"]  # The agent's SDK echoes the message as it read it.
    assert (metadata[KEY], metadata["own"]) == (facts, "kept")
    assert b"forged" not in cell.seen[0].body and cell.seen[0].body.count(b"kept") == 2
