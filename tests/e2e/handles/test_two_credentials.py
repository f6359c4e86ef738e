"""A call that brings its user twice: in a chain, and in a token."""

import time

from a2a_proxy.crypto import chain
from tests.e2e.policy.chains import carrying, chain_of
from tests.support.names import did


async def test_the_user_goes_on_no_longer_than_the_token_beside_the_chain(plan):
    trip, expires = await plan(rules={"users": {"vouched_by": [did("alice")]}}), int(time.time()) + 100
    bearer = {"Authorization": f"Bearer {trip.issuer.token(exp=expires)}"}
    request = trip.stranger().request(text="ask", headers=bearer)
    await carrying(request, chain_of("alice", to=did("planner"), user=trip.name("ann"), lasts=600)).send()

    await trip.onward(trip.handle).send()

    sent = next(each for each in await trip.front.receipts() if each["action"] == "a2a_send")
    onward = chain.parse(sent["user_chain"])
    assert (onward.signers, onward.expires) == ((did("alice"), did("planner")), expires)
