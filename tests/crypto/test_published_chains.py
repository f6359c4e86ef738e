"""The chain's vectors are judged by the proxy, and by a verifier that has only docs/proof.md and joserfc."""

import json
import re
import string
from itertools import pairwise
from urllib.parse import quote, unquote

import pytest
from joserfc import jws as jose
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from a2a_proxy.crypto import chain, jws, proof
from a2a_proxy.crypto.did import key_of
from a2a_proxy.wire.refusal import Refusal
from tests.crypto.published_chains import build
from tests.crypto.test_published import claims as verified_claims
from tests.crypto.test_published import encoded, h
from tests.crypto.vectors import each, load

pytestmark = pytest.mark.filterwarnings("ignore:EdDSA is deprecated")

VECTORS = load("chain")
NOW = VECTORS["now"]
KEYS = {each["did"]: [key_of(each["did"])] for each in VECTORS["keys"].values()}


def call_of(case):
    if not case["call_proof"]:
        return {}
    return verified_claims(
        case["call_proof"], "call", jws.parse(case["call_proof"], proof.CALL).claims["iss"]
    )


def accepted(case):
    read = chain.read(case["trust_chain"], call_of(case), NOW)
    for number, signer in enumerate(read.signers, 1):
        chain.verify_link(read, number, KEYS[signer])
    return read


def is_text(value, form):
    return isinstance(value, str) and re.fullmatch(form, value) is not None


def has_one_spelling(part):
    text = unquote(part)
    plain = string.punctuation.replace("%", "") + (" " if text == text.strip(" ") else "")
    return quote(text, safe=plain) == part


def is_signed(token, signer):
    key = OKPKey.import_key({"kty": "OKP", "crv": "Ed25519", "x": encoded(KEYS[signer][0])})
    try:
        return bool(jose.deserialize_compact(token, key, algorithms=["EdDSA"]))
    except JoseError:
        return False


def rules(text, call):
    """Yields each rule's name, and whether it holds if those before it do."""
    yield "call", text is not None
    tokens = text.split(",")
    yield "size", len(text) <= 6144 and len(tokens) <= 8
    yield "form", all(is_text(token, r"[\w-]+\.[\w-]+\.[\w-]+") for token in tokens)
    parts = [jose.extract_compact(token.encode()) for token in tokens]
    yield "form", all(part.protected == {"alg": "EdDSA", "typ": "trust-link-v1+jwt"} for part in parts)
    first, *later = links = [json.loads(part.payload) for part in parts]
    common = {"iss", "aud", "iat", "exp", "txn", "scope"}
    yield "members", first.keys() <= common | {"sub", "claims", "act"}
    yield "members", all(link.keys() <= common | {"prev"} for link in later)
    for link in links:
        yield "types", is_text(link.get("iss"), "did:.+") and is_text(link.get("aud"), "did:.+")
        yield "types", type(link.get("iat")) is type(link.get("exp")) is int
        yield "types", is_text(link.get("scope", ""), "([!-~]+( [!-~]+)*)?")
    actors = first.get("act", [])
    yield "first", is_text(first.get("sub"), "jwt:[ -~]+#[ -~]*[!-~]") and "scope" in first
    yield "first", all(map(has_one_spelling, first["sub"].removeprefix("jwt:").split("#", 1)))
    yield "first", is_text(first.get("txn"), r"[\w-]{1,64}") and isinstance(first.get("claims", {}), dict)
    yield "first", isinstance(actors, list) and len(actors) <= 8 and not any("," in name for name in actors)
    scope = first["scope"]
    for token, (before, link) in zip(tokens, pairwise(links), strict=False):
        yield "order", (link["prev"], link["iss"], link["txn"]) == (h(token), before["aud"], before["txn"])
        wider, scope = scope, link.get("scope", scope)
        yield "narrowing", link["exp"] <= before["exp"] and set(scope.split()) <= set(wider.split())
    yield "call", call.get("chain") == h(text)
    yield "call", all(call.get(name) == links[-1][name] for name in ("iss", "aud", "txn"))
    yield "time", links[-1]["exp"] > NOW and all(link["iat"] <= NOW + 30 for link in links)
    yield "signature", all(is_signed(token, link["iss"]) for token, link in zip(tokens, links, strict=True))


def broken_rule(case):
    return next((rule for rule, holds in rules(case["trust_chain"], call_of(case)) if not holds), None)


def test_the_vectors_are_current():
    hint = "if the format was meant to change: python -m tests.crypto.published_chains"
    assert json.loads(build()) == VECTORS, hint


@each(VECTORS["valid"])
def test_a_valid_chain_is_accepted(case):
    read = accepted(case)

    assert broken_rule(case) is None
    assert json.loads(json.dumps({name: getattr(read, name) for name in case["means"]})) == case["means"]


@each(VECTORS["invalid"])
def test_an_invalid_chain_is_refused_for_its_one_fault(case):
    with pytest.raises(Refusal) as refused:
        accepted(case)

    assert refused.value.reason == "USER_INVALID"
    assert case["advice"] in refused.value.advice
    assert broken_rule(case) == case["rule"]
