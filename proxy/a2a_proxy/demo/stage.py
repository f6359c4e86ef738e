"""The demo's processes: the agents `planner`, `hotels` and `payments`, each with a proxy as its sidecar."""

import asyncio
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

import aiohttp

from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.demo.issuer import Issuer

SCORES = {"planner": 92, "hotels": 95, "payments": 97, "rival": 80, "newcomer": 12}
AGENTS = ("planner", "hotels", "payments")  # A payment is handed on in this order.
START_SECONDS = 60

_CONFIG = """\
inbound: {{listen: "{inbound}"}}
outbound: {{listen: "{outbound}"}}
admin: {{listen: "{admin}"}}
store: sqlite:///{name}.db
registry: {{file: registry.yaml}}
limits: {{unready: 0s}}

agents:
  {name}:
    url: http://{agent}
    key_file: {name}.key
    path: /
"""
_POLICIES = {
    "planner": """\
    callers:
      accept: [proof, jwt]
      jwt: {{issuer: "{issuer}", audience: planner, jwks_file: issuer.json, users: true}}
    targets: {{sign: auto, min_trust: 50, require_proof: true, pass_user: ["{hotels}"]}}
""",
    "hotels": """\
    callers: {{min_trust: 50}}
    users: {{vouched_by: ["{planner}"]}}
    targets: {{sign: auto, min_trust: 50, require_proof: true, pass_user: ["{payments}"]}}
    default_skill: search
    skills:
      search: {{}}
      pay: {{}}
      book:
        delegation: {{scope: hotel-booking, price: 25.00 USD, reason: Booking needs your approval}}
""",
    "payments": """\
    callers: {{min_trust: 50}}
    users: {{vouched_by: ["{planner}"], required: true}}
    targets: {{sign: auto, min_trust: 50, require_proof: true}}
""",
}


class DemoError(Exception):
    """Its text is the whole message."""


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.identities: dict[str, Identity] = {}
        self.issuer = Issuer(folder / "issuer.pem")
        free = iter(_free_addresses(4 * len(AGENTS)))
        self._addresses = {
            name: {role: next(free) for role in ("agent", "inbound", "outbound", "admin")} for name in AGENTS
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def url(self, name: str, role: str) -> str:
        return f"http://{self._addresses[name][role]}"

    def peer_url(self, name: str, peer: str) -> str:
        """Returns where an agent reaches a peer through its own proxy."""
        return f"{self.url(name, 'outbound')}/did/{self.identities[peer].did}/"

    def config(self, name: str) -> Path:
        return self.folder / f"{name}.yaml"

    async def start(self, session: aiohttp.ClientSession) -> None:
        self._write_files()
        for name, peer in zip_longest(AGENTS, AGENTS[1:]):
            next_url = self.peer_url(name, peer) if peer else ""
            self._spawn(f"{name}-agent", "a2a_proxy.demo.agent", self._addresses[name]["agent"], next_url)
            self._spawn(f"{name}-proxy", "a2a_proxy", "serve", "-c", str(self.config(name)))
        try:
            async with asyncio.timeout(START_SECONDS):
                for name in AGENTS:
                    await self._until_answered(session, self.url(name, "inbound") + "/health")
        except TimeoutError:
            raise DemoError(f"The demo's processes did not start in {START_SECONDS} s.") from None

    def stop(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            process.wait()

    def _write_files(self) -> None:
        registry = "agents:\n"
        for name, score in SCORES.items():
            seed = secrets.token_bytes(32)
            self.identities[name] = identity = Identity(Key(seed).did, Key(seed))
            (key_file := self.folder / f"{name}.key").touch(0o600)
            key_file.write_text(seed.hex())
            registry += f"  - did: {identity.did}\n    name: {name}\n    trust_score: {score}\n"
            if name in AGENTS:
                registry += f"    url: {self.url(name, 'inbound')}\n    capabilities: [{name}]\n"
        (self.folder / "registry.yaml").write_text(registry)
        (self.folder / "issuer.json").write_text(self.issuer.jwks())
        dids = {name: self.identities[name].did for name in AGENTS}
        for name in AGENTS:
            config = _CONFIG.format(name=name, **self._addresses[name])
            self.config(name).write_text(config + _POLICIES[name].format(issuer=self.issuer.url, **dids))

    def _spawn(self, name: str, *module: str) -> None:
        """In a session of its own, so that Ctrl-C reaches only the demo, which then stops it."""
        with (self.folder / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", *module], stdout=log, stderr=log, start_new_session=True
            )

    async def _until_answered(self, session: aiohttp.ClientSession, url: str) -> None:
        while True:
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise DemoError(f"{name} did not start:\n{(self.folder / f'{name}.log').read_text()}")
            try:
                async with session.get(url, raise_for_status=True):
                    return
            except aiohttp.ClientError:
                await asyncio.sleep(0.05)


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
