"""What `replay` makes of a WebSocket whose receipts are not all there."""

import pytest

from a2a_proxy.receipts.timeline import WebSockets, of_request, timeline

OPEN, REFUSED = {"part": "open", "status": 101}, {"part": "answer", "status": 502}


def close(messages):
    chain = {"messages": messages, "hash": "h", "close": 1000}
    chains = {"caller": chain, "service": chain}
    return {"part": "close", "status": 101, "closed_by": "caller", "websocket": chains}


def steps(sent, received):
    """Each side has its own request id, as when a relay has changed that."""
    receipts = [
        {"at": seq, "chain": action, "seq": seq, "action": action, "request_id": action, **each}
        | {"call": each.get("call", "c"), "callee": "did:example:chat", "upgrade": "websocket"}
        for action, side in (("a2a_send", sent), ("a2a_receive", received))
        for seq, each in enumerate(side)
    ]
    return of_request(timeline(filter(WebSockets().matches, receipts)), "a2a_send")


@pytest.mark.parametrize(
    ("sent", "received", "lacking"),
    [
        pytest.param([OPEN, close(1)], [OPEN], "receiver", id="a crash"),
        pytest.param([REFUSED], [OPEN, close(1)], "sender", id="a relay kept the socket for itself"),
        pytest.param([REFUSED], [OPEN, close(0)], None, id="the 101 was lost"),
        pytest.param([OPEN, close(1)], [OPEN, close(1), close(1)], None, id="a close was stored twice"),
        pytest.param([OPEN, close(1)], [OPEN | {"call": "older"}], "receiver", id="an export is too old"),
        pytest.param([OPEN, close(1)], [], None, id="one side's export alone"),
    ],
)
def test_a_close_that_the_other_side_lacks(sent, received, lacking):
    findings = [finding for step in steps(sent, received) for finding in step.findings]

    assert findings == ([f"UNCONFIRMED: the {lacking} has no receipt of the close"] if lacking else [])


def test_a_socket_with_no_close_is_shown_as_open():
    assert [step.is_open for step in steps([OPEN], [OPEN])] == [True]
    assert [step.is_open for step in steps([OPEN, close(1)], [OPEN, close(1)])] == [False, False]
