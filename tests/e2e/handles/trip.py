"""The agent `planner` has users, and calls `hotels` and `cars`. The tests make the planner's own calls."""

from dataclasses import dataclass

from aiohttp import web

from a2a_proxy.crypto import jws, proof
from tests.e2e.policy.issuer import Issuer
from tests.support.agent import Agent
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.proxy import Proxy, merged
from tests.support.stub import MESSAGE, Stub

PASSES = {"pass_user": [did("hotels")]}


@dataclass
class Trip:
    issuer: Issuer
    planner: Agent
    peer: Agent  # It is both `hotels` and `cars`.
    front: Proxy  # the planner's
    back: Proxy  # the peers'

    def name(self, user):
        return f"jwt:{self.issuer.url}#{user}"

    def user(self, sub="ann", proxy=None, **claims):
        bearer = {"Authorization": f"Bearer {self.issuer.token(sub=sub, **claims)}"}
        return Caller(sub, (proxy or self.front).url("planner"), sign=UNSIGNED, headers=bearer)

    def stranger(self):
        """A caller that signs, and has no user."""
        return Caller("alice", self.front.url("planner"), did("planner"))

    @property
    def handle(self):
        """That of the planner's latest call."""
        return self.planner.seen[-1].headers["Trust-Context"]

    async def open_handle(self, sub="ann", **claims):
        """Returns the handle of a task that waits for input."""
        assert (await self.user(sub, **claims).send("ask")).state == "input-required"
        return self.handle

    def onward(self, handle=None, peer="hotels", proxy=None, name="planner", **headers):
        """The planner as a caller. `peer` is a name, or a base such as `/capability/x`."""
        base = peer if peer.startswith("/") else f"/did/{did(peer)}"
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        url = (proxy or self.front).via(name, base)
        return Caller(name, url, sign=UNSIGNED, headers={"Trust-Context": handle, **headers})

    async def is_live(self, handle, proxy=None):
        reply = await self.onward(handle, proxy=proxy).send("direct")
        assert reply.refusal in (None, "USER_INVALID"), reply
        return reply.refusal is None

    async def last_proof(self):
        """Returns the claims of the proof that the planner's proxy last sent."""
        sent = next(each for each in await self.front.receipts() if each["action"] == "a2a_send")
        return jws.parse(sent["call_proof"], proof.CALL).claims


async def trip(
    start, directory, targets=PASSES, *, planner=None, rules=None, more=(), peers_run=None, **config
):
    """`rules` is more for the planner, `more` for the registry, and `config` for the planner's proxy.

    peers_run: the environment of another release, for the peers' proxy
    """
    issuer, planner, peer = await start(Issuer()), planner or await start(Agent()), await start(Agent())
    own = {"url": peer.url} | ({} if peers_run else {"users": {"vouched_by": [did("planner")]}})
    back = await start(Proxy(directory, {"agents": {"hotels": own, "cars": {**own}}}, environment=peers_run))
    registry = [
        {"did": did(name), "url": back.url(name), "capabilities": [name]} for name in ("hotels", "cars")
    ]
    jwt = issuer.settings | {"users": True, "share_claims": ["groups"]}
    usual = {"url": planner.url, "callers": {"accept": ["jwt", "proof"], "jwt": jwt}, "targets": targets}
    config = merged({"agents": {"planner": merged(usual, rules or {})}}, config)
    front = await start(Proxy(directory, config, registry=[*registry, *more]))
    return Trip(issuer, planner, peer, front, back)


class Exchange(Stub):
    """A token endpoint. `forms` has each request, and `refuses` may return the answer to one instead."""

    def __init__(self, directory):
        super().__init__(self._answer)
        self.forms, self.refuses, self.life = [], lambda form: None, 600
        (secret := directory / "client.secret").write_text("s3cret")
        client = {"token_url": f"{self.url}/token", "client_id": "planner", "client_secret_file": str(secret)}
        self.credential = {"oauth2": {"grant": "token_exchange", **client}}

    async def _answer(self, request):
        self.forms.append(form := await request.post())
        if (refusal := self.refuses(form)) is not None:
            return refusal
        return web.json_response({"access_token": f"exchanged-{len(self.forms)}", "expires_in": self.life})


def task(state, name="t1"):
    return {"task": {"id": name, "contextId": "c1", "status": {"state": f"TASK_STATE_{state}"}}}


def message(**members):
    return {"message": MESSAGE["message"] | members}
