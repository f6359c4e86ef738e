"""One request to the consent page, with its browser, its signed-in person and its form.

Nothing of a session is stored. Its cookie is encrypted with a secret of an agent's and a random
cookie that names the browser, so every replica can read it.
"""

import asyncio
import hmac
import re
import time
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from secrets import token_hex
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

from aiohttp.http import HttpProcessingError
from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import sealing
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.directory import client
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy.consent import is_wallet
from a2a_proxy.server import web
from a2a_proxy.store import keyring
from a2a_proxy.wire import urls
from a2a_proxy.wire.consent_page import BROWSER_COOKIE, SESSION_COOKIE
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers, Reply

SESSION_SECONDS = 3600
MAX_FORM = 4096

_BROWSER = re.compile(r"[0-9a-f]{32}")
_NEXT = re.compile(r"requests/[A-Za-z0-9][\w.-]{0,63}/[0-9a-f]{1,64}", re.ASCII)


class PageError(Exception):
    """Ends a request with a page that says, in a title and a sentence or two, what to do."""

    def __init__(self, status: int, title: str, text: str) -> None:
        super().__init__(title)
        self.status, self.title, self.text = status, title, text

    @classmethod
    def of(cls, refusal: Refusal) -> Self:
        """What failed in a store is only for the log, since it names addresses and settings."""
        if refusal.status >= 500:
            text = "A service that this page needs does not answer as it should. Try again in a moment."
            return cls(503, "This cannot be done right now", text)
        text = f"{refusal.advice[:1].upper()}{refusal.advice[1:]}."
        return cls(403 if refusal.status == 401 else refusal.status, "That did not work", text)

    @classmethod
    def not_found(cls) -> Self:
        text = "If this was a request, it has expired or a newer one took its place. Ask your agent again."
        return cls(404, "Nothing waits here", text)


class Person(NamedTuple):
    user: str  # This is as in `Trust-User`.
    label: str  # This is what the person would recognise, such as an email address.
    proved_by: str  # See `_proved_by`.
    expires: int

    def counts_at(self, agent: Agent) -> bool:
        return self.proved_by == _proved_by(agent, self.user)


class Visit:
    def __init__(self, runtime: Runtime, incoming: web.BaseRequest) -> None:
        self.runtime = runtime
        self.url = URL(runtime.consent_url)
        self.query: Mapping[str, str] = incoming.query
        self.form: Mapping[str, str] = {}
        self.new_cookies: list[str] = []
        self.back = ""  # The page of a problem links to this route.
        self.secrets: dict[str, Secrets] = {}  # These are of the agents that have the page, by name.
        self._incoming = incoming
        self._session = incoming.cookies.get(SESSION_COOKIE, "")
        self._browser = incoming.cookies.get(BROWSER_COOKIE, "")
        if not _BROWSER.fullmatch(self._browser):
            self._browser = token_hex(16)
            # Another site's form comes without cookies, and must not replace them.
            if incoming.method == "GET":
                self._set_cookie(BROWSER_COOKIE, self._browser)

    @cached_property
    def agents(self) -> list[Agent]:
        return [agent for agent in self.runtime.served.values() if agent.users.has_page]

    async def load_secrets(self) -> None:
        """Raises Refusal. Until this is done, nobody is signed in."""
        store = self.runtime.store
        self.secrets = {agent.name: await keyring.secrets(store, agent.identity) for agent in self.agents}

    def agent(self, name: str) -> Agent:
        if not ((agent := self.runtime.served.get(name)) and agent.users.has_page):
            raise PageError.not_found()
        return agent

    @cached_property
    def person(self) -> Person | None:
        agent, fields = self.unseal("session", self._session)
        if not (agent and fields):
            return None
        person = Person(*fields)
        return person if time.time() < person.expires and person.counts_at(agent) else None

    def user_at(self, agent: Agent) -> str:
        """Returns who is signed in, if this agent would have signed them in under the same name."""
        return self.person.user if self.person and self.person.counts_at(agent) else ""

    def sign_in(self, agent: Agent, user: str, label: str) -> None:
        person = Person(user, label, _proved_by(agent, user), int(time.time()) + SESSION_SECONDS)
        self._set_cookie(SESSION_COOKIE, self.seal(agent, "session", person), f"Max-Age={SESSION_SECONDS}")

    def sign_out(self) -> None:
        self._set_cookie(SESSION_COOKIE, "", "Max-Age=0")

    def secret(self, agent: Agent, purpose: str) -> bytes:
        """Returns one that differs for each browser, and that no browser knows."""
        own = self.secrets[agent.name].derive("consent page")
        return hmac.digest(own, f"{self._browser} {purpose}".encode(), "sha256")

    def seal(self, agent: Agent, purpose: str, value: Any) -> str:
        return f"{agent.name}~{sealing.seal(self.secret(agent, purpose), value)}"

    def unseal(self, purpose: str, text: str) -> tuple[Agent | None, Any]:
        """The value is None unless it was sealed for this purpose, and for this browser."""
        name, _, sealed = text.partition("~")
        agent = self.runtime.served[name] if name in self.secrets else None
        return agent, agent and sealing.unseal(self.secret(agent, purpose), sealed)

    @property
    def form_token(self) -> str:
        """Each form has it. Another site can neither read it nor work it out."""
        return sha256(f"{self._browser} {self._session}".encode(errors="replace")).hexdigest()

    async def read_form(self) -> None:
        """Raises PageError unless the form was posted from this page, in this browser and session."""
        headers = self._incoming.headers
        origin = urls.web_url(headers.get("Origin", str(self.url)))
        is_own = origin and urls.same_origin(origin, self.url)
        if not is_own or headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise PageError(
                403, "That came from another site", f"Nothing was changed. Use {self.url} itself."
            )
        try:
            async with asyncio.timeout(self.runtime.config.limits.request):
                body = await client.read(self._incoming.content, MAX_FORM)
        except (TimeoutError, web.RequestPayloadError, HttpProcessingError):
            body = None
        if body is None:
            raise PageError(
                400, "The form did not arrive whole", "Nothing was changed. Go back and try again."
            )
        self.form = dict(parse_qsl(body.decode(errors="replace")))
        if not hmac.compare_digest(self.form.get("token", "").encode(), self.form_token.encode()):
            text = "Nothing was changed. Go back, reload the page and try again. It needs cookies."
            raise PageError(403, "That page was out of date", text)

    @property
    def next(self) -> str:
        """Returns the route to go on to after signing in, which is never at another site."""
        wanted = self.form.get("next") or self.query.get("next", "")
        return wanted if _NEXT.fullmatch(wanted) else ""

    def redirect(self, route: str) -> Reply:
        return Reply(303, Headers({"Location": self.url.raw_path + route}), b"")

    def _set_cookie(self, name: str, value: str, *attributes: str) -> None:
        """`Lax` still sends it with a link from a chat, and with the redirect back from the issuer."""
        secure = ["Secure"] if self.url.scheme == "https" else []
        usual = f"{name}={value}", f"Path={self.url.raw_path}", "HttpOnly", "SameSite=Lax"
        self.new_cookies.append("; ".join((*usual, *secure, *attributes)))


def _proved_by(agent: Agent, user: str) -> str:
    """Sums up how an agent signs such a user in. Agents that do it in the same way share sessions."""
    if is_wallet(user):
        return "wallet" if agent.users.wallets else ""
    login = agent.users.login
    return sha256(repr(login.identity).encode()).hexdigest()[:32] if login else ""
