"""The proxy that wrote the fixtures of the optional features, and that reads them.

No name in them depends on a port, but for the replicas' addresses, which a reader exchanges for its own.
"""

import asyncio
import json
import os
from contextlib import AsyncExitStack, asynccontextmanager
from unittest.mock import patch

from a2a_proxy.archive.archiver import Archiver
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.store.connect import open_store
from tests.config.command import run
from tests.e2e.policy.issuer import Issuer
from tests.formats.past import PREFIX, SKILLS, answer
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did, identity
from tests.support.proxy import Proxy
from tests.support.stub import Stub
from tests.support.visitor import Visitor
from tests.support.wallet import Wallet
from tests.support.webhook import Webhook
from tests.support.websocket import WebSocketService

WEB, ISSUER = "did:web:hotels.example", "https://login.example"
ANN = f"jwt:{ISSUER}#ann"
WEBHOOK = "http://localhost:9/hook"  # Nothing connects to it: `World.webhook` answers as the egress proxy.
ARCHIVE = "file:///archive"  # This only names the archive in the store.


class World:
    """`hotels` has replicas, a relay and the consent page. `planner` carries its users to `cars`."""

    def __init__(self):
        self.replicas = [Stub(answer, capabilities={"pushNotifications": True}) for _ in range(2)]
        self.planner, self.cars, self.tools = Stub(answer), Stub(answer), WebSocketService()
        del self.cars.card["supportedInterfaces"][1:]  # It speaks only A2A 1.0.
        self.webhook, self.issuer = Webhook(), Issuer()
        self.guest, self.manager = Visitor(wallet=Wallet("guest")), Visitor(wallet=Wallet("manager"))

    @property
    def addresses(self):
        return [each.url.removeprefix("http://") for each in self.replicas]

    @property
    def consent_page(self):
        return f"{self.proxy.inbound_url}/trust/"

    @property
    def bearer(self):
        return {"Authorization": f"Bearer {self.issuer.token(iss=ISSUER, groups=['staff'])}"}

    def caller(self, name="alice"):
        return Caller(name, self.proxy.url("hotels"), WEB)

    def ann(self):
        return Caller("ann", self.proxy.url("planner"), sign=UNSIGNED, headers=self.bearer)

    def onward(self, handle):
        """The planner as a caller of `cars`, in a scope of its user's."""
        url = self.proxy.via("planner", f"/did/{did('cars')}/")
        return Caller("planner", url, sign=UNSIGNED, headers={"Trust-Context": handle, "Trust-Scope": "trip"})

    def config(self, directory, store, key_file):
        keys = directory / "issuer.json"
        keys.write_text(json.dumps({"keys": [self.issuer.keys[0].as_dict(private=False)]}))
        jwt = self.issuer.settings | {"issuer": ISSUER, "jwks_file": str(keys), "users": True}
        users = {"accept": ["jwt"], "jwt": jwt | {"share_claims": ["groups"]}}
        refund = {"name": "refund", "when": 'message.text.startsWith("refund")', "then": "approve"}
        agents = {
            "hotels": {
                "did": WEB,
                "key_file": str(key_file),
                "url": [each.url for each in self.replicas],
                "default_skill": "search",
                "skills": SKILLS,
                "rules": [refund | {"approvers": [self.manager.wallet.address]}],
                "users": {"wallets": True},
                "webhooks": {"relay": True, "allow": ["localhost"]},
            },
            "planner": {"url": self.planner.url, "callers": users, "targets": {"pass_user": [did("cars")]}},
            "cars": {"url": self.cars.url, "users": {"vouched_by": [did("planner")]}, "translate": True},
            "tools": {"url": self.tools.url, "protocol": "http", "host": "localhost", "callers": users},
        }
        network = {"allow": ["127.0.0.0/8", "::1/128"], "proxy": self.webhook.url, "no_proxy": ["127.0.0.1"]}
        return {"store": store, "store_prefix": PREFIX, "network": network, "agents": agents}


@asynccontextmanager
async def running(world, directory, store, key_file):
    world.proxy = proxy = Proxy(directory, world.config(directory, store, key_file), registry=[])
    proxy.registry.append({"did": did("cars"), "url": proxy.url("cars")})
    async with AsyncExitStack() as stack:
        for service in (*world.replicas, world.planner, world.cars, world.tools, world.webhook, proxy):
            await stack.enter_async_context(service)
        yield world


async def rotate(folder, store):
    """Takes the next step with the config and the keys in `folder`, and returns what the command says."""
    with patch.dict(os.environ, STORE=store):
        result = await asyncio.to_thread(run, "rotate", "-c", folder / "a2a-proxy.yaml")
    assert result.exit_code == 0, result.output
    return result.stdout


async def archive(store, folder):
    """Adds to the archive in `folder` the receipts that the store does not know to be there."""
    opened = open_store(store, PREFIX)
    try:
        await Archiver(opened, FolderBucket(folder), ARCHIVE).run([identity("planner")])
    finally:
        await opened.close()
