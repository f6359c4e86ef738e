"""Rows for the rules on which peer gets a call, and with which credential."""

import asyncio

from a2a_proxy.crypto import envelope
from tests.e2e.matrix.table import GATEWAY, INBOUND, NO_TARGETS, NOT_A2A, ONE_CANDIDATE, OUTBOUND, Gap, row
from tests.e2e.policy.issuer import Issuer
from tests.support.names import did
from tests.support.stub import Stub
from tests.support.waiting import eventually

SIGNS_NOTHING = Gap("only an outbound proxy signs calls", (*INBOUND, *GATEWAY))
NEVER_ENVELOPED = Gap("only a message in JSON gets an envelope", bindings=("GRPC", "HTTP"))
ALWAYS_SIGNS = Gap(
    "an outbound proxy always needs the signature of a service that is not A2A", OUTBOUND, ("HTTP",)
)


def on_the_peer(rule, reason, targets=None, **entry):
    @row(rule, NO_TARGETS)
    async def check(cell):
        await cell.open()
        await cell.admits()
        changed = cell.registry["hotels"] | entry
        cell.registry["hotels"] = {name: value for name, value in changed.items() if value is not None}
        await cell.reload(targets=targets)
        await cell.refuses_peer(reason, rule)


on_the_peer("targets.deny", "TARGET_DENIED", {"deny": [did("hotels")]})
on_the_peer("targets.allow", "TARGET_DENIED", {"allow": ["did:web:*"]})
on_the_peer("targets.min_trust", "TRUST_SCORE_BELOW_THRESHOLD", {"min_trust": 96})
on_the_peer("status", "AGENT_NOT_ACTIVE", status="suspended")
on_the_peer("no url", "AGENT_NOT_FOUND", url=None)


@row("targets.require_live", NO_TARGETS)
async def live(cell):
    await cell.open()
    await cell.agent.stop()
    await cell.refuses_peer("AGENT_NOT_LIVE", "targets.require_live")


@row("targets.check_live_before_send", NO_TARGETS)
async def live_before_send(cell):
    await cell.open(targets={"check_live_before_send": True})
    await cell.admits()
    await (cell.guards.get("hotels") or cell.agent).stop()
    await cell.refuses_peer("AGENT_NOT_LIVE", "targets.require_live")


@row("targets.require_proof: a peer that does not sign", NO_TARGETS, ALWAYS_SIGNS)
async def peer_does_not_sign(cell):
    await cell.open(guarded=False)
    await cell.admits()
    await cell.reload(targets={"require_proof": True})
    await cell.refuses_peer("IDENTITY_MISMATCH", "IDENTITY_MISMATCH")


@row("targets.require_proof: a call that is not signed gets no signed answer", NO_TARGETS)
async def call_is_not_signed(cell):
    """A gateway signs no call, and neither does an outbound proxy with an empty `sign`."""
    anybody = {"callers": {"accept": ["anonymous", "proof"]}}
    await cell.open(anybody, {"sign": []} if cell.outbound else {}, guarded=True)
    await cell.admits()
    await cell.reload(targets={"require_proof": True})
    reply = await cell.refuses("IDENTITY_MISMATCH")
    assert "targets.require_proof" in reply.error["message"]


@row("targets.sign: with auto, a body crosses both proxies as it is", SIGNS_NOTHING)
async def auto_keeps_bodies(cell):
    await cell.open(targets={"sign": "auto"})
    for operation in ("send", "stream"):
        request = cell.request(operation, text="Grüße", metadata={"n": 1.0})

        assert (await request.send()).refusal is None

        assert (cell.seen[-1].body, cell.seen[-1].headers["Trust-Method"]) == (request.body, "proof")


@row("targets.sign: with auto, a peer that has no proxy gets an envelope", SIGNS_NOTHING, NEVER_ENVELOPED)
async def auto_to_a_plain_peer(cell):
    await cell.open(targets={"sign": "auto"}, guarded=False)

    await cell.admits()

    assert envelope.KEY.encode() in cell.seen[0].body


@row("targets.sign: with auto, a call outlives a peer's change of mind", SIGNS_NOTHING, NEVER_ENVELOPED)
async def auto_with_an_old_card(cell):
    await cell.open(targets={"sign": "auto"})
    await cell.admits()
    await cell.guard.reload({"agents": {"hotels": {"callers": {"accept": ["aletheia"]}}}})

    await cell.admits()
    await cell.admits("stream", text="stream")

    assert [seen.headers["Trust-Method"] for seen in cell.seen] == ["proof", "aletheia", "aletheia"]
    assert len(await cell.guard.receipts(outcome="SIGNATURE_REQUIRED")) == 1


@row("targets.credentials", NO_TARGETS)
async def credentials(cell):
    (secret := cell.directory / "secret").write_text("s3cret")
    await cell.open()
    await cell.admits(headers={"Authorization": "Bearer mine"})
    await cell.reload(targets={"credentials": {did("hotels"): {"bearer_file": str(secret)}}})
    await cell.admits(headers={"Authorization": "Bearer mine"})

    own = None if cell.by_capability else "Bearer mine"
    assert [seen.headers.get("Authorization") for seen in cell.seen] == [own, "Bearer s3cret"]


@row("targets.credentials: a token that the peer refuses is renewed once", NO_TARGETS)
async def token_renewal(cell):
    """The peer's own proxy takes only the second token."""
    issuer = await cell.start(Issuer())
    endpoint = Stub(lambda _: {"access_token": issuer.token() if endpoint.seen[1:] else "stale"})
    await cell.start(endpoint)
    (secret := cell.directory / "secret").write_text("s3cret")
    oauth2 = {"token_url": f"{endpoint.url}/token", "client_id": "alice", "client_secret_file": str(secret)}
    await cell.open(targets={"credentials": {did("hotels"): {"oauth2": oauth2}}}, guarded=True)
    by_token = {"accept": ["jwt"], "jwt": issuer.settings}
    await cell.guards["hotels"].reload({"agents": {"hotels": {"callers": by_token}}})

    await cell.admits()

    assert len(endpoint.seen) == 2


async def with_the_best_dead(cell, rules=None):
    await cell.open(rules, spare=True)
    task = (await cell.admits(text="ask")).task
    await cell.stop_agent(task)
    return task


@row("failover: a first message that names its own context", NOT_A2A, ONE_CANDIDATE)
async def failover(cell):
    await with_the_best_dead(cell)

    reply = await cell.admits(context="my own")

    assert [seen.context for seen in cell.agents["spare"].seen] == ["my own"]
    receipt = (await cell.front.receipts())[0]
    assert (receipt.get("peer") or receipt["callee"], receipt["outcome"]) == (did("spare"), "ANSWERED")
    await cell.front.logged(event="failover", peer=did("hotels"), request_id=receipt["request_id"])
    await cell.refuses("TASK_NOT_FOUND", name="bob", context="my own")
    await cell.admits("get", reply.task)


@row(
    "failover: not into another caller's context",
    NOT_A2A,
    ONE_CANDIDATE,
    Gap("each peer's own proxy knows the owners", OUTBOUND),
)
async def failover_keeps_owners(cell):
    await with_the_best_dead(cell)
    bobs = cell.request(name="bob", context="taken")
    to_spare = f"/did/{did('spare')}"
    if cell.binding == "GRPC":
        bobs.headers["Trust-Target"] = "/gate" + to_spare
    else:
        bobs.url = bobs.url.replace("/capability/booking", to_spare)
    assert (await bobs.send()).context == "taken"

    await cell.refuses("AGENT_UNREACHABLE", context="taken")

    assert (await cell.front.receipts())[0]["peer"] == did("hotels")


@row("failover: a receipt names only a peer that was tried", NOT_A2A, ONE_CANDIDATE)
async def untried_peer(cell):
    await with_the_best_dead(cell, {"callers": {"deny": [did("bob")]}})

    await cell.refuses("CALLER_DENIED", name="bob")

    receipt = (await cell.front.receipts())[0]
    assert "peer" not in receipt
    assert receipt["callee"] == did("gate" if cell.gateway else "hotels")


@row("failover: a caller that then leaves is on record", NOT_A2A, ONE_CANDIDATE)
async def leaves_after_failover(cell):
    await with_the_best_dead(cell)

    (await cell.holding("spare")).cancel()

    [receipt] = await eventually(lambda: cell.front.receipts(outcome="CALLER_LEFT"))
    logged = await cell.front.logged(event="call", request_id=receipt["request_id"])
    assert (receipt.get("peer") or receipt["callee"], logged["outcome"]) == (did("spare"), "CALLER_LEFT")


@row(
    "failover: a signed refusal stays on record if the caller leaves before the next attempt",
    NOT_A2A,
    ONE_CANDIDATE,
    Gap("a gateway gets no signed answers", GATEWAY),
)
async def leaves_during_failover(cell):
    slow = await cell.start(Stub(lambda _: asyncio.Event().wait()))
    slow.card = None
    cell.registry["slow"] = {
        "did": did("slow"),
        "url": slow.url,
        "trust_score": 70,
        "capabilities": ["booking"],
    }
    await cell.open()
    await cell.stop_agent((await cell.admits()).task)
    calling = asyncio.create_task(cell.request().send())
    await eventually(lambda: slow.seen)

    calling.cancel()

    await eventually(lambda: cell.front.receipts(outcome="CALLER_LEFT"))
    left, refused, *_ = await cell.front.receipts()
    assert (refused["request_id"], refused["outcome"]) == (left["request_id"], "AGENT_UNREACHABLE")
    assert "answer_proof" in refused


@row("affinity", NOT_A2A, ONE_CANDIDATE)
async def affinity(cell):
    task = await with_the_best_dead(cell)
    await cell.refuses("AGENT_UNREACHABLE", "get", task)
