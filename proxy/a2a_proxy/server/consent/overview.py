"""The consent page's front page, which lists a person's pending requests and grants."""

import logging

from a2a_proxy.config.models import Agent
from a2a_proxy.consent.grants import Grants
from a2a_proxy.consent.requests import PendingRequest
from a2a_proxy.incidents.trail import Trail
from a2a_proxy.server.consent import deciding, pages
from a2a_proxy.server.consent.visit import PageError, Visit
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.traffic import Reply

PAGE_SIZE = 50  # A page has this many from each list of waiting requests.


async def show(visit: Visit) -> Reply:
    if not visit.person:
        logins = {agent.users.login.identity: agent for agent in visit.agents if agent.users.login}
        has_wallets = any(agent.users.wallets for agent in visit.agents)
        return pages.render(
            visit, "sign_in.html", 200, logins=logins.values(), has_wallets=has_wallets, next=""
        )
    written = visit.query.get("skip", "")
    skip = int(written) if written.isdecimal() and len(written) < 9 else 0
    waiting, grants, more, page = [], [], 0, slice(skip, skip + PAGE_SIZE)
    for agent in visit.agents:
        if user := visit.user_at(agent):
            found, unlisted = await _waiting(visit, agent, user, page)
            waiting += [(agent, request) for request in found]
            grants += [(agent, status) for status in await Grants(visit.runtime.store, agent).of_user(user)]
            more += unlisted
    waiting.sort(key=lambda row: row[1].expires)
    return await pages.render_large(
        visit, "overview.html", waiting=waiting, more=more, skip=page.stop, grants=grants
    )


async def revoke(visit: Visit, agent: Agent) -> Reply:
    if not (user := visit.user_at(agent)):
        raise PageError(403, "You are not signed in", "Nothing was revoked. Sign in, and try again.")
    grants = Grants(visit.runtime.store, agent)
    named = [
        each.stored for each in await grants.of_user(user) if each.stored.nonce == visit.form.get("grant")
    ]
    if not named:
        text = "It has ended, or a newer one took its place. See your list for the grants that hold now."
        raise PageError(404, "You have no such grant", text)
    await grants.revoke(named[0], Trail(visit.runtime.services.recorder, agent, "consent page"))
    logs.log(logging.INFO, "consent", action="revoked", agent=agent.name, user=user, grant=named[0].nonce)
    return visit.redirect("?revoked")


async def _waiting(visit: Visit, agent: Agent, user: str, page: slice) -> tuple[list[PendingRequest], int]:
    """Returns those that are the user's to decide, and how many more follow this page."""
    requests = deciding.requests_of(visit, agent)
    rules = [rule.name for rule in agent.rules if user in rule.approvers]
    lists = [await requests.waiting(user, rule, page) for rule in ("", *rules)]
    found = [each for listed, _ in lists for each in listed if deciding.may_decide(agent, each.ask, user)]
    return found, sum(more for _, more in lists)
