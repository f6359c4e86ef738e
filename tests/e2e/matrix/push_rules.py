"""The relay of push notifications, in the proxy that callers reach."""

from tests.e2e.matrix.table import NOT_A2A, row
from tests.e2e.push.relays import LOOPBACK, RELAY, notify, update
from tests.support.webhook import Webhook


@row("webhooks.relay", NOT_A2A)
async def relay(cell):
    webhook = await cell.start(Webhook())
    if cell.outbound:
        await cell.open(RELAY, RELAY, inbound={}, **LOOPBACK)
    else:
        await cell.open(RELAY, **LOOPBACK)
    task = (await cell.admits(text="ask", webhook=f"{webhook.url}/first")).task
    created = await cell.admits("set_push", task, webhook=f"{webhook.url}/second")
    assert f"{webhook.url}/second" in str(created.json) and "trust-push" not in str(created.json)

    first, _ = await cell.agent._push_configs.get_info_for_dispatch(task)
    assert (await notify(first.url, update(task_id="another"))).refusal == "TASK_NOT_FOUND"
    await notify(first.url, update(task_id=task))
    await webhook.until("completed")
    [seen] = webhook.taken
    assert seen.path == "/first" and ("Trust-Push-From" if cell.outbound else "Trust-Proof") in seen.headers
    assert (await cell.front.receipts(task=task, outcome="ACCEPTED"))[0]["state"] == "completed"
