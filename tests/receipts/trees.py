"""The receipts that proxies write as a request passes from agent to agent, with true signatures."""

from itertools import count
from typing import NamedTuple
from uuid import uuid4

from a2a_proxy.crypto import chain, proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines, manifest
from a2a_proxy.receipts.export import HEADER, chain_line
from a2a_proxy.receipts.recorder import ChainWriter
from tests.support.names import identity

NOW = 1_767_225_600
ALICE, BOB = "jwt:https://login.example#alice", "jwt:https://login.example#bob"


class Call(NamedTuple):
    send: dict | None
    receive: dict


class World:
    """Keeps each agent's receipts, which a test may edit before the agent signs them in `export`."""

    def __init__(self, folder, **dids):
        self.folder, self.dids, self.receipts, self._clock = folder, dids, {}, count(NOW * 1000, 7)

    def identity(self, name) -> Identity:
        return identity(name, self.dids.get(name))

    def sign_in(self, user, callee, **fields):
        """A call with the user's own token."""
        said = {"method": "jwt", "caller": user, "user": user, "txn": proof.new_txn()}
        return Call(
            None, self._write(callee, "a2a_receive", _answered(self.identity(callee)) | said | fields)
        )

    def call(self, caller, callee, serving=None, *, txn=None, passes_user=True, believed=True):
        """A signed call, which serves the call `serving` if there is one."""
        sender, receiver = self.identity(caller), self.identity(callee)
        parent = serving.receive if serving else {}
        both = _answered(receiver) | {
            "caller": sender.did,
            "txn": txn or parent.get("txn") or proof.new_txn(),
        }
        user, carried = {}, None
        if "user" in parent:
            user = {"user": parent["user"], "via": [*parent.get("via", ()), sender.did]}
        if user and passes_user:
            carried = _next_chain(parent, sender, receiver)
            both["user_chain"] = carried.text
        both |= proofs(sender, receiver, both["txn"], carried.hash if carried else "")
        served = {"parent": parent.get("call", parent["request_id"])} if parent else {}
        receive = self._write(callee, "a2a_receive", both | (user if carried and believed else {}))
        return Call(self._write(caller, "a2a_send", both | user | served), receive)

    def export(self, *names):
        """Returns the files of these agents, or of all."""
        return [self._export(name) for name in names or self.receipts]

    def _write(self, name, action, fields):
        receipt = {"action": action, "agent": name, **fields}
        self.receipts.setdefault(name, []).append((next(self._clock), receipt))
        return receipt

    def _export(self, name):
        signer = self.identity(name)
        writer = ChainWriter(signer, "admitted", "0123456789abcdef")
        for at, receipt in self.receipts[name]:
            writer.add(lines.dumps(receipt), [], at)
        id_, _, entries, checkpoint = writer.segment()
        whole = manifest.Range(chain=id_, first=1, last=len(entries), checkpoint=digest(checkpoint))
        end = manifest.MANIFEST.sign(manifest.Manifest(at=at, max_age=1, full=[], chains=[whole]), [signer])
        written = HEADER, chain_line(id_, checkpoint), *(entry.line for entry in reversed(entries)), end
        path = self.folder / f"{name}.jsonl"
        path.write_bytes(b"\n".join(written) + b"\n")
        return path


def _answered(callee):
    receipt = {"part": "answer", "outcome": "ANSWERED", "request_id": str(uuid4()), "method": "proof"}
    return receipt | {"callee": callee.did, "operation": "SendMessage", "state": "completed", "status": 200}


def _next_chain(parent, sender, receiver):
    if "user_chain" in parent:
        return chain.extend(chain.parse(parent["user_chain"]), sender, receiver.did, now=NOW)
    return chain.start(sender, receiver.did, parent["user"], txn=parent["txn"], expires=NOW + 60, now=NOW)


def proofs(sender, receiver, txn, chain_hash):
    covered = {"target": "", "ver": "1.0", "ext": "", "body": digest(b"request")}
    token = proof.sign_call(sender, receiver.did, covered, NOW, txn=txn, chain=chain_hash)
    call, answer = digest(token.encode()), digest(b"answer")
    signed = proof.sign_reply(receiver, proof.ANSWER, proof.answer_claims(call, 200, answer), NOW)
    hashes = {"call": call, "request_hash": covered["body"], "answer_hash": answer}
    return hashes | {"call_proof": token, "answer_proof": signed}
