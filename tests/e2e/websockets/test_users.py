"""A handshake carries a user as any other call does."""

from tests.e2e.policy.chains import ANN, BEN, carrying, chain_of
from tests.support.caller import Caller
from tests.support.names import did
from tests.support.websocket import connect, refused


async def test_a_chain_names_the_user_and_a_bad_one_opens_no_socket(line):
    line = await line(chat={"mode": "audit", "users": {"vouched_by": did("front")}})
    alice = Caller("alice", line.direct, did("chat"), version="0.3", binding="HTTP+JSON")

    def headers(user=ANN):
        made = chain_of("front", "alice", to=did("chat"), user=user)
        return carrying(alice.raw(b"", "GET", "/ws"), made).headers

    stripped, swapped = headers(), headers() | {"Trust-Chain": headers(BEN)["Trust-Chain"]}
    del stripped["Trust-Chain"]
    for bad in (stripped, swapped):
        assert (await refused(line.direct, bad)).headers["Trust-Refusal"] == "USER_INVALID"
    async with connect(line.direct, headers()):
        assert [each.headers["Trust-User"] for each in line.service.requests] == [ANN]
