"""Rows for `Trust-Context`, and for what a peer gets of the user."""

from tests.e2e.handles.trip import Exchange, task
from tests.e2e.matrix.table import GATEWAY, INBOUND, NO_TARGETS, OUTBOUND, Gap, row
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.stub import Stub
from tests.support.waiting import eventually

ONLY_AGENTS = Gap("only the agent behind a proxy is given a handle", (*OUTBOUND, *GATEWAY))
ONLY_SIGNERS = Gap("only an outbound proxy signs a call, and so a chain", (*INBOUND, *GATEWAY))

ONLY_GATEWAYS = Gap("only a gateway names a user to a peer in a header", (*INBOUND, *OUTBOUND))


@row("Trust-Context", ONLY_AGENTS)
async def given_and_ended(cell):
    async def is_live(handle):
        url = cell.front.via("hotels", "/scopes/any")
        return (await fetch(url, "DELETE", headers={"Trust-Context": handle})).status == 204

    await cell.open({"targets": {"pass_user": ["*"]}})
    forged = {"Trust-Context": "mine", "baggage": "a=b;c, Trust%2DContext=mine"}
    for operation in ("send", "stream"):
        await cell.admits(operation, headers=forged)
        handle = cell.seen[-1].headers["Trust-Context"]
        assert cell.seen[-1].headers.getall("baggage") == [f"trust-context={handle},a=b;c"]
        assert not await is_live(handle)
    holding = await cell.holding(wait=False)
    handle = cell.seen[-1].headers["Trust-Context"]
    if cell.binding == "HTTP":
        assert await is_live(handle)
        holding.cancel()
    else:
        started = (await holding).task
        assert await is_live(handle)
        await cell.agent.release()

    async def has_ended():
        """A2A 0.3 has no list, and a service that is not A2A has no tasks."""
        if cell.binding != "HTTP":
            await cell.admits(*(("list",) if cell.version == "1.0" else ("get", started)))
        return not await is_live(handle)

    await eventually(has_ended)


@row("targets.pass_user", ONLY_SIGNERS)
async def passed(cell):
    issuer = await cell.start(Issuer())
    await cell.open({"users": {"vouched_by": [did("alice")]}}, {"pass_user": [did("hotels")]}, inbound={})
    await cell.admits(**await _as_ann(cell, issuer))
    told = cell.seen[-1].headers
    assert (told["Trust-User"], told["Trust-Via"]) == (f"jwt:{issuer.url}#ann", did("alice"))
    await cell.refuses("USER_INVALID", headers={"baggage": "trust-context=tc1_" + "A" * 43})


@row("targets.pass_user: at a gateway", ONLY_GATEWAYS)
async def told_by_a_gateway(cell):
    issuer = await cell.start(Issuer())
    bearer = {"Authorization": f"Bearer {issuer.token(scope='rooms pay')}"}
    await cell.open({"callers": _callers(issuer)}, {"pass_user": [{"did": did("hotels"), "scopes": "pay"}]})
    await cell.admits(headers=bearer)
    told = cell.seen[-1].headers
    assert (told["Trust-User"], told["Trust-User-Scope"]) == (f"jwt:{issuer.url}#ann", "pay")

    await cell.reload(targets={"pass_user": [did("spare")]})
    await cell.admits(headers=bearer)
    assert issuer.url not in str(told := cell.seen[-1].headers) and "Trust-Via" not in told


@row("targets.require_user: and token exchange", NO_TARGETS)
async def required_and_exchanged(cell):
    issuer, endpoint = await cell.start(Issuer()), await cell.start(Exchange(cell.directory))
    rules = {"callers": _callers(issuer)} if cell.gateway else {}
    await cell.open(
        rules, {"require_user": True}, guarded=cell.outbound and cell.binding == "HTTP", inbound={}
    )
    assert "targets.require_user" in (await cell.refuses("USER_REQUIRED")).error["message"]

    await cell.reload(targets={"require_user": False, "credentials": {did("hotels"): endpoint.credential}})
    assert "token_exchange" in (await cell.refuses("USER_REQUIRED")).error["message"]
    await cell.admits(**await _as_ann(cell, issuer))
    told = cell.seen[-1].headers
    assert (told["Authorization"], told["baggage"], len(endpoint.forms)) == ("Bearer exchanged-1", "a=b", 1)
    assert "Trust-Context" not in told


def _callers(issuer):
    return {"accept": ["jwt", "proof"], "jwt": issuer.settings | {"users": True}}


async def _as_ann(cell, issuer):
    """Returns the options of a call for ann. Outbound, she first calls alice, whose handle they hold."""
    bearer = {"Authorization": f"Bearer {issuer.token()}"}
    if cell.gateway:
        return {"sign": UNSIGNED, "headers": bearer | {"baggage": "trust-context=mine,a=b"}}
    alice = await cell.start(Stub(lambda request: task("WORKING")))
    await cell.front.reload({"agents": {"alice": {"url": alice.url, "callers": _callers(issuer)}}})
    await Caller("ann", cell.front.url("alice"), sign=UNSIGNED).send(headers=bearer | {"baggage": "a=b"})
    return {"headers": {"baggage": alice.seen[-1].headers["baggage"]}}
