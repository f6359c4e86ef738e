"""Receipts with their bodies, as `receipts show` gathers them."""

import json
from itertools import count

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.bodies import Body
from a2a_proxy.receipts.conversation import calls
from a2a_proxy.receipts.conversation.holding import HeldBody
from a2a_proxy.receipts.conversation.model import KeptReceipt
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from tests.receipts.sample import HOTELS, TRAVEL, plain

_numbers = count(1)


def message(*parts, id="m1", role="ROLE_USER"):
    return {"messageId": id, "role": role, "parts": [{"text": p} if type(p) is str else p for p in parts]}


def task(state="COMPLETED", **more):
    return {"id": "t", "status": {"state": f"TASK_STATE_{state}"}, **more}


def artifact(*texts, **more):
    return {"artifactId": "a", "parts": [{"text": text} for text in texts], **more}


def chunk(text, append=True):
    return {"artifactUpdate": {"taskId": "t", "artifact": artifact(text), "append": append}}


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def call(request, answer=None, *, events=None, operation="SendMessage", **fields):
    """The receiver's receipt of a signed call on HTTP+JSON, with its bodies."""
    bodies = [Body("request", encoded(request))]
    covered = {"target": "", "ver": "1.0", "ext": "", "body": digest(bodies[0].data)}
    token = proof.sign_call(TRAVEL, HOTELS.did, covered, 2e9)
    name = digest(token.encode())
    receipt = plain(
        caller=TRAVEL.did, callee=HOTELS.did, operation=operation, binding="HTTP+JSON", version="1.0"
    )
    receipt |= {
        "task": "t",
        "status": 200,
        "call": name,
        "call_proof": token,
        "request_hash": covered["body"],
    }
    if events is None:
        bodies.append(Body("answer", encoded(answer)))
        receipt["answer_hash"] = digest(bodies[1].data)
        claims = proof.answer_claims(name, fields.get("status", 200), receipt["answer_hash"])
        receipt["answer_proof"] = proof.sign_reply(HOTELS, proof.ANSWER, claims, 2e9)
    else:
        chain = proof.EventChain(name)
        for event in map(encoded, events):
            bodies.append(Body("event", event))
            chain.add(event)
        receipt |= {"part": "seal", "events": chain.count, "events_hash": chain.claims()["events"]}
        receipt["seal_proof"] = proof.sign_reply(HOTELS, proof.SEAL, chain.claims(), 2e9)
    return kept(receipt | fields, bodies)


def send(said, answer, **fields):
    return call({"message": said}, {"task": answer}, **fields)


def poll(answer):
    return call(b"", answer, operation="GetTask")


def stream(*events):
    return call(b"", events=events, operation="SubscribeToTask")


def kept(receipt, bodies, signer=HOTELS):
    """A field that is None is left out."""
    number = next(_numbers)
    place = {"type": "receipt", "chain": "c", "seq": number, "at": number}
    receipt = {name: value for name, value in (receipt | place).items() if value is not None}
    held = [HeldBody(body.kind, (body.data,)) for body in bodies]
    return KeptReceipt(receipt, lines.dumps(receipt), Signer.of(signer), bodies=held)


def changed(each, signer=HOTELS, bodies=None, **fields):
    return kept(each.receipt | fields, each.bodies if bodies is None else bodies, signer)


def told(*receipts):
    return [item.to_json() for item in calls.conversation(calls.checked(receipts, KnownKeys()))]
