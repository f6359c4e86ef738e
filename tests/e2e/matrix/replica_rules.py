"""A conversation stays with its replica, on every path that leads to the agent's own proxy."""

from tests.e2e.matrix.table import NOT_A2A, row
from tests.support.replicas import holder


async def with_two_replicas(deployment):
    await deployment.open(guarded=True)
    agents = [deployment.agent, await deployment.start(deployment._agent("hotels", ""))]
    deployment.agents["second"] = agents[1]
    await deployment.guards["hotels"].reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})
    return agents


@row("replicas: a conversation stays with its own", NOT_A2A)
async def stays(deployment):
    agents = await with_two_replicas(deployment)
    begun = await deployment.admits(text="ask")
    home = holder(agents, begun)
    for _ in range(4):
        assert (await deployment.admits("get", begun.task)).state == "input-required"

    await home.stop()
    reply = await deployment.request("get", begun.task).send()
    assert reply.error["message"].startswith(
        "AGENT_UNREACHABLE: the replica that has this conversation is down"
    )
    assert len(deployment.seen) == 5


@row("replicas: a new conversation passes over a dead one")
async def passes_over(deployment):
    await (await with_two_replicas(deployment))[0].stop()
    for _ in range(3):
        await deployment.admits()
