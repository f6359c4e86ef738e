"""Shows one request on the consent page, and takes the person's decision."""

import logging
import time

from a2a_proxy.config.models import Agent
from a2a_proxy.consent.grants import Grants, StoredGrant
from a2a_proxy.consent.requests import Ask, PendingRequest, Requests, State
from a2a_proxy.crypto.money import Money
from a2a_proxy.policy import consent
from a2a_proxy.server.consent import pages, sign_in, wallets
from a2a_proxy.server.consent.visit import PageError, Visit
from a2a_proxy.store.base import Step
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.traffic import Reply

DURATIONS = {"1 hour": 3600, "1 day": 86_400, "7 days": 7 * 86_400, "30 days": 30 * 86_400}
USUAL_DURATION = "1 day"


def requests_of(visit: Visit, agent: Agent) -> Requests:
    return Requests(visit.runtime.store, agent, visit.runtime.config.limits, visit.secrets[agent.name])


def may_decide(agent: Agent, ask: Ask, person: str) -> bool:
    """A grant that names no user is any wallet's to give, and the wallet's signature is what gives it."""
    if not ask.rule:
        return (person == ask.user and consent.counts(agent, person)) if ask.user else agent.users.wallets
    rule = consent.approval_rule(agent, ask.rule)
    return bool(rule and person and consent.may_approve(agent, rule, person, ask.user, ask.parties))


async def show(visit: Visit, agent: Agent, token: str) -> Reply:
    """Nothing of a request is shown to somebody who may not decide it."""
    request, route = await _find(visit, agent, token), _route(agent, token)
    ask, person = request.ask, visit.user_at(agent)
    if may_decide(agent, ask, person):
        return await _page(visit, agent, request)
    rule = consent.approval_rule(agent, ask.rule)
    if ask.rule and not rule:
        raise PageError.not_found()
    asked = (rule and rule.approvers.patterns) or (ask.user,)
    by_wallet = agent.users.wallets and not all(each.startswith("jwt:") for each in asked)
    by_login = agent.users.login and not all(map(consent.is_wallet, asked))
    if not (person or by_wallet):
        return await sign_in.begin(visit, agent, route)
    return pages.render(
        visit,
        "not_yours.html" if person else "sign_in.html",
        403 if person else 200,
        logins=[agent] if by_login else [],
        has_wallets=by_wallet,
        is_own_call=person in (ask.user, *ask.parties) and ask.has_approvers,
        next=route,
    )


async def decide(visit: Visit, agent: Agent, token: str) -> Reply:
    request, person = await _find(visit, agent, token), visit.user_at(agent)
    ask, choice = request.ask, visit.form.get("choice")
    if not may_decide(agent, ask, person):
        raise PageError(
            403, "This is not yours to decide", "Nothing was changed. Open the link again to sign in."
        )
    if blocked := await visit.runtime.services.blocks.objection([person]):
        raise blocked
    if request.state != "waiting":
        raise _already_decided()
    if choice == "decline":
        await _record(visit, agent, request, "declined", person)
    elif choice != "approve":
        raise PageError(400, "That did not work", "Choose to approve or to decline.")
    elif ask.rule:
        await _record(visit, agent, request, "approved", person)
    elif interim := await _grant(visit, agent, request):
        return interim
    return visit.redirect(_route(agent, token))


async def _grant(visit: Visit, agent: Agent, request: PendingRequest) -> Reply | None:
    """Returns None once the grant is given, and otherwise what a wallet is still to sign."""
    ask, grants = request.ask, Grants(visit.runtime.store, agent)
    user, start = (
        (ask.user, int(time.time())) if ask.user else (await wallets.address(visit), wallets.asked_at(visit))
    )
    if not consent.counts(agent, user):
        raise PageError(403, "This wallet does not count here", f"Ask the operator to allow {user}.")
    if not (seconds := DURATIONS.get(visit.form.get("duration", USUAL_DURATION))):
        raise PageError(400, "That did not work", f"Choose one of these times: {', '.join(DURATIONS)}.")
    grant = StoredGrant.for_request(request, user, start + seconds, _limit(visit, ask))
    if not ask.user:
        if not (signature := visit.form.get("signature")):
            return wallets.ask_to_sign(grant, start)
        await wallets.verify(grant, signature)
    await grants.reserve(grant)
    await _record(
        visit, agent, request, "approved", user, grants.giving(grant), grant=grant.nonce, limit=grant.limit
    )
    return None


def _limit(visit: Visit, ask: Ask) -> str:
    if not ask.price:
        return ""
    price = Money.parse(ask.price)
    try:
        limit = Money.of(visit.form.get("limit", "").strip(), price.currency)
    except ValueError:
        limit = None
    if not limit or limit.units < price.units:
        text = f"Go back, and write a number of at least {price.amount}, with a point before any decimals."
        raise PageError(400, "That limit cannot be used", text)
    return str(limit)


async def _record(
    visit: Visit, agent: Agent, request: PendingRequest, state: State, person: str, *steps: Step, **more: str
) -> None:
    if not await requests_of(visit, agent).decide(request, state, person, *steps):
        raise _already_decided()
    ask = request.ask
    about = {
        "caller": ask.caller,
        "user": ask.user,
        "by": person,
        "scope": ask.scope,
        "rule": ask.rule,
        **more,
    }
    logs.log(logging.INFO, "consent", action=state, agent=agent.name, **{k: v for k, v in about.items() if v})


async def _page(visit: Visit, agent: Agent, request: PendingRequest) -> Reply:
    ask, shown = request.ask, None
    if (
        ask.rule
        and request.state == "waiting"
        and (shown := await requests_of(visit, agent).shown(request)) is None
    ):
        raise _already_decided()
    held = None if ask.rule else await Grants(visit.runtime.store, agent).status(ask)
    if held and held.stored.nonce != request.nonce and not (ask.user and request.state == "waiting"):
        held = None  # An earlier grant is shown only to its own user, who is about to replace it.
    return await pages.render_large(
        visit,
        "decided.html" if request.state != "waiting" else "approval.html" if ask.rule else "grant.html",
        agent=agent,
        request=request,
        ask=ask,
        shown=shown,
        held=held,
        price=Money.parse(ask.price) if ask.price else None,
        durations=DURATIONS,
        usual_duration=USUAL_DURATION,
        route=_route(agent, request.token),
    )


async def _find(visit: Visit, agent: Agent, token: str) -> PendingRequest:
    if not (token.isascii() and (request := await requests_of(visit, agent).by_token(token))):
        raise PageError.not_found()
    visit.back = _route(agent, token)
    return request


def _route(agent: Agent, token: str) -> str:
    return f"requests/{agent.name}/{token}"


def _already_decided() -> PageError:
    return PageError(
        409, "This was already decided", "Your answer changed nothing. Open the link to see how."
    )
