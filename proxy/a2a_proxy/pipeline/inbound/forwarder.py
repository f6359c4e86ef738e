"""Sends an admitted call on, with the headers that tell the agent who is calling."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.config.rules import reads
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import outgoing
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import Sender
from a2a_proxy.pipeline.inbound import trust_headers
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.inbound.claim import Admission
from a2a_proxy.pipeline.inbound.ownership import Ownership
from a2a_proxy.pipeline.inbound.repeats import Repeats
from a2a_proxy.pipeline.inbound.response_signer import ResponseSigner
from a2a_proxy.pipeline.masking import mask_reply
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.policy import passing
from a2a_proxy.wire import handles
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import ApprovalNeeded
from a2a_proxy.wire.traffic import Reply, Request, Trust

if TYPE_CHECKING:
    from a2a_proxy.pipeline import interceptors
    from a2a_proxy.pipeline.inbound import content_policy, merged_list, page_tokens, task_list, task_pages
    from a2a_proxy.policy import variables
    from a2a_proxy.wire import trust_metadata
else:
    interceptors = LazyModule("a2a_proxy.pipeline.interceptors")
    content_policy = LazyModule("a2a_proxy.pipeline.inbound.content_policy")
    merged_list = LazyModule("a2a_proxy.pipeline.inbound.merged_list")
    variables = LazyModule("a2a_proxy.policy.variables")
    trust_metadata = LazyModule("a2a_proxy.wire.trust_metadata")
    page_tokens = LazyModule("a2a_proxy.pipeline.inbound.page_tokens")
    task_list = LazyModule("a2a_proxy.pipeline.inbound.task_list")
    task_pages = LazyModule("a2a_proxy.pipeline.inbound.task_pages")

_NO_USER = "this call has no user; send a JWT of an issuer with `users: true`, or a chain that counts here"


class Forwarder(Sender):
    __slots__ = (
        *("_admission", "_agent", "_ctx", "_identity", "_repeats"),
        *("charge", "facts", "has_bearer_token"),
    )

    signs = False

    def __init__(
        self,
        ctx: Context,
        agent: Agent,
        identity: CallerIdentity,
        admission: Admission,
        repeats: Repeats | None,
    ) -> None:
        self._ctx = ctx
        self._agent = agent
        self._identity = identity
        self._admission = admission
        self._repeats = repeats
        self.has_bearer_token = identity.has_bearer_token
        self.charge = admission.charge
        self.facts = admission.facts

    async def prepare(self) -> None:
        agent, facts = self._agent, self._admission.facts
        targets = agent.targets if agent.gateway else None
        if targets and (refusal := passing.required(targets, bool(facts.user_name), _NO_USER)):
            raise refusal
        if agent.interceptors:
            call = self._ctx.call
            admitted = interceptors.admitted(
                variables.CallVariables(agent, facts, call), self._admission.skill
            )
            await interceptors.run(agent.interceptors, admitted, call.request.headers)

    async def send(self, upstream: Upstream, request: Request) -> Answer:
        ctx, agent, ownership = self._ctx, self._agent, self._admission.ownership
        if ctx.call.operation.gives == "tasks" and (agent.callers.isolate_tasks or upstream.every_replica):
            reply = await self._list(upstream, replace(ctx.sent, request=request))
        else:
            reply = await self._forward(upstream, request)
        owners = partial(ownership.steps, self._admission.skill, ctx.runtime.config.retention.owners)
        if not (handle := ctx.handle):
            return Answer(reply, ResponseSigner(ctx, agent), (owners,))
        await handle.answered(ctx.sent, reply)
        if agent.users.in_metadata and ctx.codec.is_a2a:
            await mask_reply(reply, handles.masked_in_metadata)  # A task's history repeats the handle.
        return Answer(reply, ResponseSigner(ctx, agent), (owners, handle.observed))

    async def moved_to(self, upstream: Upstream) -> Sender | None:
        """Each peer of a gateway has ids of its own, so the call's are checked and claimed again there."""
        ctx, agent = self._ctx, self._agent
        if upstream.replica:
            return self
        if not await self._may_go_to(upstream):
            return None
        ownership = await Ownership.look_up(ctx.runtime, agent, ctx.call, self._identity, upstream)
        if ownership.names_foreign_id and agent.callers.isolate_tasks:
            return None
        if ownership.new_context and await ctx.runtime.store.apply([ownership.new_context]):
            return None
        return Forwarder(
            ctx, agent, self._identity, replace(self._admission, ownership=ownership), self._repeats
        )

    async def redirected(self) -> None:
        if self._repeats:
            await self._repeats.allow_next()

    async def _may_go_to(self, upstream: Upstream) -> bool:
        """`rules` and `authzen` have seen only the first peer. An approval covers what the URL names."""
        ctx, agent = self._ctx, self._agent
        if agent.mode == "audit" or not (agent.authzen or reads(agent.rules, "peer")):
            return True
        refusal = await content_policy.objection(ctx, await outgoing.variables(ctx, self.facts, upstream))
        return not refusal or (isinstance(refusal, ApprovalNeeded) and refusal.rule == ctx.record.rule)

    async def _list(self, upstream: Upstream, call: Call) -> Reply:
        runtime, owner = self._ctx.runtime, self._admission.ownership.owner
        tokens = page_tokens.PageTokens(runtime, self._agent, owner)
        may_list = partial(owner.may_list, runtime.store) if self._agent.callers.isolate_tasks else None

        def pages(at: Upstream) -> task_pages.TaskPages:
            return task_pages.TaskPages(call, partial(self._fetch_page, at), may_list)

        if not upstream.every_replica:
            return await task_list.TaskLister(call, tokens, pages(upstream)).reply()
        replicas = {name: pages(at) if at else None for name, at in upstream.every_replica.items()}
        return await merged_list.MergedLister(call, tokens, replicas).reply()

    async def _fetch_page(self, upstream: Upstream, request: Request) -> Reply:
        """A page of a task list is parsed and written again, so it counts three times."""
        reply, memory = await self._forward(upstream, request), self._ctx.permit.memory
        memory.set_answer(memory.answer + 2 * len(reply.body))
        return reply

    async def _forward(self, upstream: Upstream, request: Request) -> Reply:
        runtime, facts, targets = self._ctx.runtime, self._admission.facts, self._agent.targets
        if facts.user and upstream.peer and targets:
            facts = replace(facts, user=passing.told_by_gateway(targets, upstream.peer.entry.did, facts.user))
        trust, timeout = trust_headers.of(facts, self._admission.skill), runtime.config.limits.response
        if handle := self._ctx.handle:
            request, trust[handles.CONTEXT] = handle.in_baggage(request), handle.text
        if self._agent.users.in_metadata and self._ctx.sent.message:
            request = await self._with_metadata(request, trust)
        reply = await runtime.transport.send(upstream.interface, request, trust, timeout, self._ctx.flight)
        reply.trust = {}  # An agent's own would be taken for the proxy's.
        return reply

    async def _with_metadata(self, request: Request, trust: Trust) -> Request:
        ctx, size = self._ctx, len(request.body)
        ctx.permit.memory.set_request(ctx.request_size + size)
        return await offload(size, trust_metadata.with_facts, replace(ctx.sent, request=request), trust)
