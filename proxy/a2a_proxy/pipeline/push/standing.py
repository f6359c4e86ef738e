"""Whether the other party of a subscription is still welcome. A task may outlast that by days."""

from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import standing, targets
from a2a_proxy.wire.refusal import Reason, Refusal


async def check(runtime: Runtime, relay: PushRelay, subscribed: Subscription) -> None:
    """Raises Refusal for a block, a caller that is denied or suspended, and a peer that may not be called."""
    agent = relay.agent
    if blocked := await runtime.services.blocks.objection((*subscribed.names, subscribed.peer)):
        raise blocked
    if subscribed.peer and agent.targets:
        entry = await runtime.registry.agent(subscribed.peer)
        found = (
            targets.objection(agent.targets, entry)
            if entry
            else targets.listed(agent.targets, subscribed.peer)
        )
        if found:
            raise found[1]
    caller = subscribed.parties.get("caller", "")
    if relay.side == "inbound" and agent.mode == "enforce" and caller:
        if caller in agent.callers.deny or caller not in agent.callers.allow:
            raise Refusal(Reason.CALLER_DENIED, f"{caller} may no longer call this agent")
        if refusal := standing.active(await runtime.registry.caller(caller, caller.startswith("did:"))):
            raise refusal
