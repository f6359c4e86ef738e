"""Rows for the rules on who may call an agent, and for what."""

from hashlib import sha256

from a2a_proxy.plugins import Refuse
from tests.e2e.matrix.table import INBOUND, NOT_A2A, OUTBOUND, Gap, row
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import ENVELOPE, UNSIGNED
from tests.support.names import did
from tests.support.wallet import Wallet

USER = Wallet()
KEYS = {"keys": {name: f"sha256:{sha256(f'{name}-s3cret'.encode()).hexdigest()}" for name in ("ann", "ben")}}
PRICED = {"default_skill": "book", "skills": {"book": {"delegation": {"scope": "booking", "price": "1 USD"}}}}

NO_SKILLS = Gap(
    "`check` refuses skills and require_delegation beside `protocol: http`", (*INBOUND, *OUTBOUND), ("HTTP",)
)
NO_ENVELOPE = Gap("an envelope alone cannot be verified on gRPC", bindings=("GRPC",))


def grant(scope="*", **terms):
    return USER.delegate(did("alice"), scope, **terms)


@row("callers.accept")
async def accept(cell):
    await cell.open({"callers": {"accept": ["api_key"], "api_key": KEYS}})
    await cell.refuses("SIGNATURE_REQUIRED")
    await cell.admits(headers={"X-API-Key": "ann-s3cret"})
    assert cell.seen[0].headers["Trust-Caller"] == "key:ann" and "X-API-Key" not in cell.seen[0].headers


def on_the_caller(rule, callers, name, reason):
    @row(rule)
    async def check(cell):
        await cell.open({"callers": callers})
        await cell.refuses(reason, name=name)
        await cell.admits()

        await cell.reload({"mode": "audit"})
        await cell.admits(name=name)
        await cell.guard.logged(caller=did(name), would_refuse=reason)


on_the_caller("registry status", {}, "carol", "AGENT_NOT_ACTIVE")
on_the_caller("callers.deny", {"deny": [did("bob")]}, "bob", "CALLER_DENIED")
on_the_caller("callers.allow", {"allow": [did("alice")]}, "bob", "CALLER_DENIED")
on_the_caller("callers.require_registered", {"require_registered": True}, "dave", "CALLER_DENIED")
on_the_caller("callers.min_trust", {"min_trust": 50}, "bob", "TRUST_SCORE_BELOW_THRESHOLD")


@row(
    "callers.deny: every identity that a call proves",
    Gap("the local agent's own token is withheld from a chosen peer", ("outbound by capability",)),
)
async def deny_every_identity(cell):
    issuer = await cell.start(Issuer())
    deny = ["jwt:*#mallory", "key:ben", did("bob")]
    accept = ["proof", "jwt", "api_key"]
    await cell.open({"callers": {"accept": accept, "deny": deny, "jwt": issuer.settings, "api_key": KEYS}})
    ann, mallory = ({"Authorization": f"Bearer {issuer.token(sub=sub)}"} for sub in ("ann", "mallory"))

    await cell.admits(headers=ann)
    await cell.refuses("CALLER_DENIED", headers=mallory)
    await cell.refuses("CALLER_DENIED", headers={"X-API-Key": "ben-s3cret"})
    await cell.reload({"callers": {"accept": ["jwt", "api_key"]}})
    await cell.refuses("CALLER_DENIED", name="bob", headers=ann)


@row("delegate is the caller", NOT_A2A)
async def delegate(cell):
    await cell.open({"callers": {"accept": ["anonymous"]}})
    await cell.refuses("DELEGATION_INVALID", delegation=grant())
    await cell.reload({"callers": {"accept": ["proof"]}})
    await cell.refuses("DELEGATION_INVALID", name="bob", delegation=grant())
    await cell.admits(delegation=grant())
    assert cell.seen[0].headers["Trust-User"] == USER.address


@row("callers.isolate_tasks", NOT_A2A)
async def isolate(cell):
    await cell.open()
    hers = await cell.admits()
    await cell.refuses("TASK_NOT_FOUND", "get", hers.task, name="bob")
    await cell.reload({"callers": {"isolate_tasks": False}})
    await cell.admits("get", hers.task, name="bob")


@row("callers.allow_unsigned_task_access: not to a task that a proof started", NOT_A2A)
async def unsigned_access_to_a_proofs_task(cell):
    await cell.open({"callers": {"allow_unsigned_task_access": True, "min_trust": 50}})
    task = (await cell.admits(text="ask")).task
    unsigned = await cell.signing(UNSIGNED)

    await cell.refuses("TASK_NOT_FOUND", "cancel", task, **unsigned)
    await cell.reload({"callers": {"isolate_tasks": False}})
    for operation in ("get", "cancel", "subscribe"):
        for named in (task, "unknown"):
            await cell.refuses("SIGNATURE_REQUIRED", operation, named, **unsigned)


@row("callers.allow_unsigned_task_access: to one of an envelope", NOT_A2A, NO_ENVELOPE)
async def unsigned_access_to_an_envelopes_task(cell):
    await cell.open({"callers": {"allow_unsigned_task_access": True, "min_trust": 50}})
    task = (await cell.admits(text="ask", **await cell.signing(ENVELOPE))).task

    await cell.admits("get", task, sign=UNSIGNED)
    await cell.reload({"callers": {"isolate_tasks": False}})
    await cell.admits("cancel", task, sign=UNSIGNED)


@row("users", NOT_A2A)
async def users(cell):
    await cell.open({"users": {"allow": [USER.address]}})
    await cell.refuses("DELEGATION_INVALID", delegation=Wallet("other").delegate(did("alice")))
    await cell.admits(delegation=grant())


@row("webhooks.allow", NOT_A2A)
async def webhooks(cell):
    await cell.open({"webhooks": {"allow": ["*.example.com"]}})
    task = (await cell.admits(text="ask", webhook="https://a.example.com/")).task
    await cell.refuses("WEBHOOK_NOT_ALLOWED", webhook="https://example.net/")
    await cell.refuses("WEBHOOK_NOT_ALLOWED", "set_push", task, webhook="https://example.net/")
    await cell.admits("set_push", task, webhook="https://a.example.com/")


@row("webhooks.allow: with no push in the card, its methods get A2A's error", NOT_A2A)
async def push_not_supported(cell):
    async def is_unsupported(operation, task):
        reply = await cell.request(operation, task).send()
        details = reply.error.get("details") or reply.error["data"]
        assert details[0]["reason"] == "PUSH_NOTIFICATION_NOT_SUPPORTED", reply
        assert (reply.status, reply.error.get("status") or reply.error["code"]) == {
            "JSONRPC": (200, -32003),
            "HTTP+JSON": (400, "FAILED_PRECONDITION"),
            "GRPC": ("FAILED_PRECONDITION", "FAILED_PRECONDITION"),
        }[cell.binding]

    await cell.open()
    task = (await cell.admits(text="ask")).task
    for operation in ("set_push", "get_push", "list_push", "delete_push"):
        for named in (task, "unknown"):
            await is_unsupported(operation, named)
    assert len(cell.seen) == 1

    cell.agent.card.capabilities.push_notifications = False
    await cell.reload({"webhooks": {"allow": ["*.example.org"]}}, registry={"cache": "0s"})
    for operation, named in (("set_push", task), ("get_push", "unknown")):
        await is_unsupported(operation, named)


@row("skills", NO_SKILLS)
async def skills(cell):
    await cell.open({"skills": {"search": {}}})
    await cell.refuses("SKILL_NOT_ALLOWED")
    await cell.reload({"default_skill": "search"})
    await cell.admits()
    assert cell.seen[0].headers["Trust-Skill"] == "search"


@row("skills.SKILL.min_trust", NO_SKILLS)
async def skill_trust(cell):
    await cell.open({"default_skill": "search", "skills": {"search": {"min_trust": 50}}})
    await cell.refuses("TRUST_SCORE_BELOW_THRESHOLD", name="bob")
    await cell.admits()


@row("skills.SKILL.delegation", NO_SKILLS)
async def skill_delegation(cell):
    await cell.open(PRICED)
    asked = await cell.refuses("DELEGATION_REQUIRED")
    if cell.binding == "HTTP":
        assert asked.status == 403, "a client that is not A2A would take a flow request for a success"
        return
    assert b"urn:a2a:flow:delegation" in asked.body
    await cell.refuses("SCOPE_NOT_GRANTED", delegation=grant("profile", limit="9 USD"))
    await cell.admits(delegation=grant("booking", limit="9 USD"))


@row("callers.require_delegation", NO_SKILLS)
async def require_delegation(cell):
    await cell.open({"callers": {"require_delegation": True}})
    await cell.refuses("DELEGATION_REQUIRED")
    if cell.binding == "HTTP":  # Its body is not read, so a delegation in it counts for nothing.
        await cell.refuses("DELEGATION_REQUIRED", delegation=grant())
    else:
        await cell.admits(delegation=grant())


@row("callers.rate")
async def rate(cell):
    await cell.open({"callers": {"rate": "1/h"}})
    await cell.admits()
    await cell.refuses("RATE_LIMITED")
    await cell.admits(name="bob")


@row("spending limit", NOT_A2A)
async def spend(cell):
    await cell.open(PRICED)
    one_call = grant(limit="1.99 USD")
    await cell.admits(delegation=one_call)
    await cell.refuses("SPEND_LIMIT_EXCEEDED", delegation=one_call)


@row("spending limit: a call that was not sent is refunded", NOT_A2A)
async def refund(cell):
    await cell.open(PRICED | {"interceptors": [f"{__name__}:intercept"]})
    two_calls = grant(limit="2 USD", nonce="trip")
    task = (await cell.admits(delegation=two_calls)).task

    await cell.refuses("CALLER_DENIED", delegation=two_calls, headers={"X-Refuse": "yes"})
    await cell.stop_agent(task)
    await cell.request(delegation=two_calls).send()

    assert (await cell.guard.admin(f"/api/grants/{USER.address}/trip")).json["spent"] == {"USD": "1.00"}


@row("revocation", NOT_A2A)
async def revocation(cell):
    await cell.open()
    await cell.admits(delegation=grant())
    await cell.guard.admin("/api/revocations", "POST", json={"user": USER.address})
    await cell.refuses("DELEGATION_REVOKED", delegation=grant())


def intercept(call):
    if "X-Refuse" in call.headers:
        raise Refuse("as asked")
    return {"X-Seen": call.caller}


@row("interceptors")
async def interceptors(cell):
    await cell.open({"interceptors": [f"{__name__}:intercept"]})
    await cell.refuses("CALLER_DENIED", headers={"X-Refuse": "yes"})
    await cell.admits()
    assert cell.seen[0].headers["X-Seen"] == did("alice")


@row(
    "callers.jwt: a gateway keeps the token from the peer",
    Gap("an agent gets the token that was meant for it", (*INBOUND, *OUTBOUND)),
)
async def jwt_is_withheld(cell):
    issuer = await cell.start(Issuer())
    await cell.open({"callers": {"accept": ["proof", "jwt"], "jwt": issuer.settings}})
    for sign in (("proof",), UNSIGNED):
        await cell.admits(sign=sign, headers={"Authorization": f"Bearer {issuer.token()}"})
    assert [seen.headers.get("Authorization") for seen in cell.seen] == [None, None]
