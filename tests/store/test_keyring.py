"""The copies of an agent's secrets. Each `connect` is another process."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Delete, Put
from a2a_proxy.wire.refusal import Refusal
from tests.receipts.sample import plain, record

WEB = "did:web:hotels.example.com"
A, B, C = (Key(bytes([number]) * 32) for number in (1, 2, 3))
RELEASED = ("scope", "user", "page token", "handle", "consent page", "consent request", "consent request id")


@pytest.fixture
def secrets_of(connect, url):
    return lambda key, *others: keyring.secrets(connect(url), Identity(WEB, key, others))


def copy_for(key):
    return keys.secrets(WEB, key.multibase)


async def test_the_first_keys_secrets_last_through_two_rotations(secrets_of, store):
    first = await secrets_of(A)
    assert [first.derive(each) for each in RELEASED] == [A.derive(each) for each in RELEASED]
    assert await store.get([copy_for(A)]) == [None]

    for step in [A, B], [B, A], [B], [B, C], [C, B], [C]:
        assert await secrets_of(*step) == first

    assert len({first.derive(each) for each in (*RELEASED, "a later purpose", "another")}) == 9
    assert A.derive("scope").hex() not in (await store.get([copy_for(C)]))[0]


async def test_a_key_that_signs_without_having_been_published(secrets_of, store):
    await record(Recorder(store), [plain()], Identity(WEB, A))

    assert await secrets_of(B, A) == await secrets_of(B) == await secrets_of(A)
    assert (await secrets_of(B)).derive("scope") == A.derive("scope")
    assert (await secrets_of(C, B)).derive("scope") == A.derive("scope")


async def test_such_a_key_signs_a_receipt_before_its_secrets_are_asked_for(secrets_of, store):
    """That happens when the store was down as the proxy started."""
    for signer in Identity(WEB, A), Identity(WEB, B, (A,)):
        await record(Recorder(store), [plain()], signer)

    assert (await secrets_of(B, A)).derive("scope") == A.derive("scope")


async def test_a_key_that_replaced_another_outright_keeps_its_own(secrets_of, store):
    await secrets_of(A, B)
    await record(Recorder(store), [plain()], Identity(WEB, C))

    assert (
        (await secrets_of(C)).derive("scope") == (await secrets_of(C, B)).derive("scope") == C.derive("scope")
    )


async def test_replicas_that_start_together_at_different_steps_agree(secrets_of):
    await secrets_of(C)  # This makes the store.
    found = await asyncio.gather(*(secrets_of(*step) for step in [(A, B), (B, A)] * 3))

    assert all(each == found[0] for each in found)


async def test_a_running_proxy_puts_back_what_the_store_has_lost(secrets_of, store):
    first, retired = await secrets_of(A, B), Identity(WEB, B)
    await keyring.secrets(store, retired)
    await store.apply([Delete(copy_for(A)), Delete(copy_for(B))])

    await keyring.keep(store, [retired])

    assert await secrets_of(B) == first


async def test_a_damaged_copy_is_refused_by_name(secrets_of, store):
    await secrets_of(A, B)
    await store.apply([Put(copy_for(B), (await store.get([copy_for(A)]))[0], None)])

    with pytest.raises(Refusal, match=copy_for(B).name):
        await secrets_of(B)


async def test_an_agent_that_never_rotates_costs_at_most_one_read():
    store, agents = AsyncMock(**{"get.return_value": [None]}), [Identity(A.did, A), Identity(WEB, B)]

    for identity in agents * 2:
        await keyring.secrets(store, identity)
        await keyring.keep(store, agents)

    assert [call[0] for call in store.method_calls] == ["get"]
