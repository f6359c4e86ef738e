"""The demo's calls. Each line shows what really came back, and an unexpected one ends the demo."""

import asyncio
import json
import secrets
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import typer

from a2a_proxy.crypto import chain, delegation, proof
from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.demo.stage import AGENTS, DemoError, Stage
from a2a_proxy.wire.errors import FLOW_REQUEST


class Response(NamedTuple):
    refusal: str | None
    info: dict[str, Any]
    body: dict[str, Any]


class Story:
    def __init__(self, stage: Stage, session: aiohttp.ClientSession) -> None:
        self._stage = stage
        self._session = session
        self._steps = 0

    async def tell(self) -> None:
        await self._between_agents()
        await self._for_a_user()
        await self._audit()

    async def _between_agents(self) -> None:
        who = self._stage.identities

        self._step("planner calls hotels. Neither has a key or a line of security code.")
        first = await self._through_proxy("planner", "hotels", _message("Any rooms in Lisbon?"))
        self._show(first, None)
        self._step("It works the other way too.")
        self._show(await self._through_proxy("hotels", "planner", _message("We have a room.")), None)

        self._step("planner tries to book, for 25.00 USD. That needs its user's consent.")
        self._show(
            await self._through_proxy("planner", "hotels", _message("Book it.", "book")),
            "DELEGATION_REQUIRED",
        )
        self._step("The user's wallet signs a delegation for up to 40.00 USD, and planner books twice.")
        consent = {"Trust-Delegation": _delegation(who["planner"].did)}
        for expected in (None, "SPEND_LIMIT_EXCEEDED"):
            self._show(
                await self._through_proxy("planner", "hotels", _message("Book it.", "book"), consent),
                expected,
            )

        self._step("rival forges a call in planner's name.")
        body = _message("Cancel everything.")
        forger = Identity(who["planner"].did, who["rival"].key)
        self._show(await self._direct(body, self._signed(forger, body)), "SIGNATURE_INVALID")

        self._step("A call that planner really signed is recorded, and sent a second time.")
        body = _message("Any rooms in Porto?")
        recorded = self._signed(who["planner"], body)
        for expected in (None, "REPLAYED"):
            self._show(await self._direct(body, recorded), expected)

        self._step("newcomer signs honestly, but the registry has little trust in it.")
        self._show(
            await self._direct(body, self._signed(who["newcomer"], body)), "TRUST_SCORE_BELOW_THRESHOLD"
        )

        self._step("rival, which is trusted, asks for planner's first task.")
        body = _request("GetTask", {"id": first.body["result"]["task"]["id"]})
        self._show(await self._direct(body, self._signed(who["rival"], body)), "TASK_NOT_FOUND")

    async def _for_a_user(self) -> None:
        self._step(
            "Ann has no wallet, only her company's OpenID Connect token. She asks planner to pay for a room.",
            "planner asks hotels, and hotels asks payments. Her token is not passed on, yet payments knows:",
        )
        paid = await self._as_user("ann", _message("Pay for the room.", "pay"))
        self._show(paid, None)
        if self._stage.issuer.name_of("ann") not in json.dumps(paid.body):
            raise DemoError("The demo expected payments to name Ann.")

        self._step("Bob signs in too, and asks for Ann's task.")
        body = _request("GetTask", {"id": paid.body["result"]["task"]["id"]})
        self._show(await self._as_user("bob", body), "TASK_NOT_FOUND")

        self._step("hotels wants Bob to pay, and makes up planner's word that it works for him.")
        body = _message("Pay for the suite.", "pay")
        forged = self._forged_chain("bob", body)
        self._show(await self._post(self._stage.url("payments", "inbound"), body, forged), "USER_INVALID")

    async def _audit(self) -> None:
        self._step("Each side kept receipts. An auditor verifies the exports offline.")
        verdicts = await asyncio.gather(*(asyncio.to_thread(self._verify_receipts, name) for name in AGENTS))
        for name, verdict in zip(AGENTS, verdicts, strict=True):
            self._line("verified", "green", f"{name}: {verdict}")

        self._step(
            "The same exports prove what was done for Ann, and through whom: `a2a-proxy receipts trace`."
        )
        exports = [str(self._export(name)) for name in AGENTS]
        tree = _command("receipts", "trace", "--user", self._stage.issuer.name_of("ann"), *exports)
        typer.echo(textwrap.indent(tree.rstrip(), "   "))

    async def _through_proxy(
        self, name: str, peer: str, body: bytes, headers: dict[str, str] | None = None
    ) -> Response:
        return await self._post(self._stage.peer_url(name, peer), body, headers or {})

    async def _as_user(self, user: str, body: bytes) -> Response:
        token = {"Authorization": f"Bearer {self._stage.issuer.token(user, 'planner')}"}
        return await self._post(self._stage.url("planner", "inbound"), body, token)

    async def _direct(self, body: bytes, token: str) -> Response:
        return await self._post(self._stage.url("hotels", "inbound"), body, {"Trust-Proof": token})

    def _signed(self, signer: Identity, body: bytes) -> str:
        return proof.sign_call(signer, self._stage.identities["hotels"].did, _covered(body), time.time())

    def _forged_chain(self, user: str, body: bytes) -> dict[str, str]:
        """Returns the headers of a call by hotels, which has signed planner's link with its own key."""
        planner, hotels, payments = (self._stage.identities[name] for name in AGENTS)
        forger, name = Identity(planner.did, hotels.key), self._stage.issuer.name_of(user)
        now, txn = time.time(), proof.new_txn()
        links = chain.start(forger, hotels.did, name, txn=txn, expires=now + 60, now=now)
        links = chain.extend(links, hotels, payments.did, now=now)
        token = proof.sign_call(hotels, payments.did, _covered(body), now, txn=txn, chain=links.hash)
        return {"Trust-Chain": links.text, "Trust-Proof": token}

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> Response:
        headers = {"Content-Type": "application/json", "A2A-Version": "1.0", **headers}
        async with self._session.post(url, data=body, headers=headers) as reply:
            info = json.loads(reply.headers.get("Trust-Info", "{}"))
            return Response(reply.headers.get("Trust-Refusal"), info, await reply.json())

    def _export(self, name: str) -> Path:
        return self._stage.folder / f"{name}.receipts.jsonl"

    def _verify_receipts(self, name: str) -> str:
        export = self._export(name)
        export.write_text(_command("receipts", "export", "-c", str(self._stage.config(name))))
        verdict = _command("receipts", "verify", str(export), "--signer", self._stage.identities[name].did)
        return verdict.splitlines()[0]

    def _step(self, *lines: str) -> None:
        self._steps += 1
        number = f"{self._steps}. "
        typer.secho(f"\n{number}" + f"\n{' ' * len(number)}".join(lines), bold=True)

    def _show(self, answer: Response, expected: str | None) -> None:
        if answer.refusal != expected:
            raise DemoError(f"The demo expected {expected or 'an answer'}, and got {json.dumps(answer.body)}")
        result = answer.body.get("result", {})
        if not answer.refusal:
            signed = " The answer is signed." if answer.info.get("responseVerified") else ""
            self._line("admitted", "green", f'"{result["task"]["artifacts"][0]["parts"][0]["text"]}"{signed}')
        elif result:
            flow = result["message"]["metadata"][FLOW_REQUEST]
            self._line(
                "asked", "yellow", f"{answer.refusal}: {flow['message']} (scope {flow['payload']['scope']})"
            )
        else:
            self._line("refused", "red", answer.body["error"]["message"].partition(";")[0])

    def _line(self, verdict: str, colour: str, text: str) -> None:
        typer.echo(f"   {typer.style(f'{verdict:8}', fg=colour)}  {self._with_names(text)}")

    def _with_names(self, text: str) -> str:
        for name, identity in self._stage.identities.items():
            text = text.replace(identity.did, f"<DID of {name}>")
        return text


def _covered(body: bytes) -> proof.Covered:
    return proof.Covered(target="", ver="1.0", ext="", body=digest(body))


def _request(method: str, params: dict[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def _message(text: str, skill: str = "search") -> bytes:
    message = {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": [{"text": text}]}
    return _request("SendMessage", {"message": message | {"metadata": {"skillId": skill}}})


def _delegation(delegate: str) -> str:
    wallet, expires = secrets.token_bytes(32), int(time.time()) + 3600
    terms = delegation.Terms(
        delegation.address_of(wallet), delegate, "hotel-booking", expires, "1", ("40.00", "USD")
    )
    return b64(json.dumps(delegation.sign(terms, wallet)).encode())


def _command(*arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "a2a_proxy", *arguments],
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if done.returncode:
        raise DemoError(f"a2a-proxy {' '.join(arguments[:2])} failed: {done.stdout}{done.stderr}")
    return done.stdout
