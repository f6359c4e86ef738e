"""Builds tests/vectors/proof.json. `python -m tests.crypto.published` rewrites it."""

import json
from unittest.mock import patch

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.receipts import lines, manifest
from a2a_proxy.receipts.export import HEADER, chain_line
from a2a_proxy.receipts.recorder import ChainWriter
from tests.crypto.vectors import FOLDER

NOW = 1_767_225_600
SEEDS = {"caller": "01" * 32, "agent": "02" * 32}
CALLER, AGENT = (Identity(key.did, key) for key in map(Key.parse, SEEDS.values()))

PARAMS = '{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"Grüße"}]}}'
TASK = '{"id":"t1","contextId":"c1","status":{"state":"TASK_STATE_%s"}}'


def call(number, target, body, ext="", sub="", redact=False):
    covered = {"target": target, "ver": "1.0", "ext": ext, "body": digest(body.encode())}
    with patch("secrets.token_hex", return_value=f"{number:032x}"):
        token = proof.sign_call(CALLER, AGENT.did, covered, NOW, sub, redact)
    return {"request_body": body, "call_proof": token, "call": digest(token.encode())}


def answered(case, status, body, **more):
    claims = proof.answer_claims(case["call"], status, body and digest(body.encode())) | more
    token = proof.sign_reply(AGENT, proof.ANSWER, claims, NOW)
    return case | {"status": status, "answer_body": body, **more, "answer_proof": token}


def sealed(case, *events, status=None, details=""):
    chain, links = proof.EventChain(case["call"]), []
    for event in events:
        chain.add(event.encode())
        links.append(chain.claims()["events"])
    final = {} if status is None else proof.status_claims(status, details.encode())
    seal = proof.sign_reply(AGENT, proof.SEAL, chain.claims() | final, NOW)
    ending = {} if status is None else {"final_status": status, "final_details": details}
    return case | {"events": list(events), "links": links, **ending, "seal_proof": seal}


def export(cases):
    writer = ChainWriter(AGENT, "admitted", "0123456789abcdef")
    for name, case in cases.items():
        receipt = {"action": "a2a_receive", "part": "answer", "outcome": "ANSWERED", "request_id": name}
        receipt |= {
            "agent": "hotels",
            "method": "proof",
            "caller": CALLER.did,
            "callee": AGENT.did,
            "task": "t1",
        }
        receipt |= {field: case[field] for field in ("status", "call", "call_proof", "answer_proof")}
        receipt |= {f"{side}_hash": digest(case[f"{side}_body"].encode()) for side in ("request", "answer")}
        writer.add(lines.dumps(receipt), [], NOW * 1000)
    chain, _, entries, checkpoint = writer.segment()
    whole = manifest.Range(chain=chain, first=1, last=len(entries), checkpoint=digest(checkpoint))
    end = manifest.MANIFEST.sign(
        manifest.Manifest(at=NOW * 1000, max_age=86_400, full=[], chains=[whole]), [AGENT]
    )
    written = HEADER, chain_line(chain, checkpoint), *(entry.line for entry in reversed(entries)), end
    return [line.decode() for line in written]


def build():
    request = f'{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{PARAMS}}}'
    working, completed = TASK % "WORKING", TASK % "COMPLETED"
    update = '{"statusUpdate":\n{"taskId":"t1","contextId":"c1","status":{"state":"TASK_STATE_COMPLETED"}}}'
    admitted = {
        "json-rpc": answered(
            call(1, "", request), 200, f'{{"jsonrpc":"2.0","id":1,"result":{{"task":{completed}}}}}'
        ),
        "http-json": answered(
            call(2, "GET /tasks/t1?historyLength=2", "", "urn:example:ext", "u1"), 200, completed
        ),
    }
    keyed = call(5, "GET /tasks/t1?key=example", "", redact=True)
    cases = admitted | {
        "refusal": answered(
            call(3, "GET /tasks/t2", ""), 404, '{"error":{"code":404}}', refusal="TASK_NOT_FOUND"
        ),
        "stream": sealed(
            answered(call(4, "POST /message:stream", PARAMS), 200, None), f'{{"task":{working}}}', update
        ),
        "redacted": answered(
            keyed, 200, completed, redacted=digest(proof.redacted_copy(keyed["call_proof"]).encode())
        ),
        "grpc-status": sealed(
            answered(call(6, "/lf.a2a.v1.A2AService/SubscribeToTask", "\n"), 0, None),
            "first",
            "second",
            status=13,
            details="it broke",
        ),
    }
    vectors = {
        "about": "For docs/proof.md and docs/formats.md. Text stands for its UTF-8. Test keys only.",
        "now": NOW,
        "keys": {name: {"seed": seed, "did": Key.parse(seed).did} for name, seed in SEEDS.items()},
        "cases": [{"name": name, **case} for name, case in cases.items()],
        "export": export(admitted),
    }
    return json.dumps(vectors, indent=1) + "\n"


if __name__ == "__main__":
    (FOLDER / "proof.json").write_text(build())
