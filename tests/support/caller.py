"""A caller that writes and signs its own requests, to call an inbound proxy directly."""

import time

from a2a_proxy.crypto import delegation as delegations
from a2a_proxy.crypto import envelope, proof
from a2a_proxy.crypto.encoding import digest
from tests.support import operations
from tests.support.exchange import Request, encode
from tests.support.names import identity

PROOF, ENVELOPE, BOTH, UNSIGNED = ("proof",), ("aletheia",), ("proof", "aletheia"), ()


class Caller:
    """Calls the agent whose base URL is `url` and whose DID is `audience`, with the key of `name`.

    `did` is for a did:web, or to claim a DID that is another's. Attributes may be changed between calls.
    """

    def __init__(
        self,
        name,
        url,
        audience="",
        version="1.0",
        binding="JSONRPC",
        *,
        sign=PROOF,
        did=None,
        headers=None,
        tls=None,
    ):
        self.identity = identity(name, did)
        self.did = self.identity.did
        self.url, self.audience, self.version, self.binding = url, audience, version, binding
        self.sign, self.headers, self.tls = sign, dict(headers or {}), tls
        self.sub = ""
        self.clock_error = 0  # seconds

    async def send(self, text="hello", **options):
        return await self.call("send", text=text, **options)

    async def stream(self, text="stream", **options):
        return await self.call("stream", text=text, **options)

    async def call(self, operation, task=None, **options):
        return await self.request(operation, task, **options).send()

    def request(
        self,
        operation="send",
        task=None,
        *,
        context=None,
        webhook=None,
        wait=True,
        params=None,
        edit=None,
        headers=None,
        **message,
    ):
        """Builds and signs any of `operations.OPERATIONS`. See `_message` for a message's options.

        `params` adds to the parameters, and `edit` changes the JSON body in place before the proof is made.
        """
        pair = self.version, self.binding
        if operation in ("send", "stream"):
            built = self._message(taskId=task, contextId=context, **message)
            usual = operations.send_params(*pair, built, wait=wait, webhook=webhook)
        else:
            usual = operations.task_params(
                *pair, operation, task=task, context=context, webhook=webhook, **message
            )
        method, suffix, body = operations.frame(*pair, operation, task, {**usual, **(params or {})})
        if edit:
            edit(body)
        return self.raw(encode(body), method, suffix, headers=headers)

    def raw(self, body, method="POST", suffix="", *, headers=None):
        """Any bytes, with a true proof. `suffix` follows the interface URL. A None header is left out."""
        usual = {
            "A2A-Version": "1.0" if self.version == "1.0" else None,
            "Content-Type": "application/json" if body else None,
        }
        merged = {**usual, **self.headers, **(headers or {})}
        headers = {name: value for name, value in merged.items() if value is not None}
        rpc = self.binding == "JSONRPC"
        if "proof" in self.sign:
            covered = proof.Covered(
                target=suffix if rpc else f"{method} {suffix}",
                ver=headers.get("A2A-Version", ""),
                ext=headers.get("A2A-Extensions", headers.get("X-A2A-Extensions", "")),
                body=digest(body),
            )
            token = proof.sign_call(self.identity, self.audience, covered, self._now(), self.sub)
            headers.setdefault("Trust-Proof", token)
        return Request(
            method, self.url.rstrip("/") + ("/" if rpc else "/rest") + suffix, headers, body, self.tls
        )

    def _message(self, text="hello", *, parts=None, skill=None, delegation=None, metadata=None, **fields):
        """`delegation` comes from a `Wallet`. Other fields have wire names, such as `referenceTaskIds`."""
        parts = operations.text_parts(self.version, self.binding, text) if parts is None else parts
        message = operations.message(self.version, self.binding, parts, **fields)
        ours = {
            "skillId": skill,
            delegations.KEY: delegation,
            envelope.KEY: self._envelope(message["messageId"], parts) if "aletheia" in self.sign else None,
        }
        metadata = {name: value for name, value in ours.items() if value is not None} | (metadata or {})
        return {**message, "metadata": metadata} if metadata else message

    def _envelope(self, message_id, parts):
        if (self.version, self.binding) == (
            "0.3",
            "HTTP+JSON",
        ):  # signed in JSON-RPC form; right for text parts
            parts = [{"kind": "text", **part} for part in parts]
        timestamp = int(self._now() * 1000) + (0.5 if "proof" in self.sign else 0)
        return envelope.to_json(
            envelope.sign(self.identity, message_id, envelope.parts_digest(parts), timestamp)
        )

    def _now(self):
        return time.time() + self.clock_error
