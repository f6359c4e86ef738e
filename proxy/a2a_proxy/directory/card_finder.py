"""Finds an agent's card: at the URL that was given for it, or at the usual places."""

import asyncio
import re
from dataclasses import replace
from typing import Any, NamedTuple

from yarl import URL

from a2a_proxy.config.models import Credential
from a2a_proxy.directory.causes import CERTIFICATE_KEY
from a2a_proxy.directory.client import Client, FetchError, NotJson, RefusedByProxy
from a2a_proxy.directory.credentials import NOTHING, Presented, presented
from a2a_proxy.directory.oauth import Tokens
from a2a_proxy.wire import cards, interfaces, locations, urls
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Outage, Reason, Refusal

MAX_REDIRECTS = 5

_LOCKED = (401, 403)
_BUSY = (408, 429)
_NAMED_AGENT = re.compile(r"(.*)/a2a/([^/]+)")


class CardQuery(NamedTuple):
    """Whose card is wanted, and how to ask for it."""

    url: URL  # The credential goes to this origin alone.
    places: list[URL]
    is_own: bool  # The agent is behind this proxy, and is no peer.
    trusted: bool = True
    credential: Credential | None = None
    version: str = ""  # the A2A-Version to ask with
    address: str = ""  # of one replica, which stands for the host of `url`

    def way_to(self, url: URL, has_left: bool) -> Interface:
        """Says how a URL is reached. Only an own agent's host is spared the egress proxy."""
        direct = self.is_own and not has_left and url.host == self.url.host
        way = interfaces.of_service(url, self.trusted and not has_left, direct)
        return replace(way, query=url.raw_query_string, address=self.address if direct else "")


class FoundCard(NamedTuple):
    card: Card
    received: Card  # as it came, which is what its signatures cover
    place: URL  # that was asked
    source: Interface  # that gave it, after any redirects
    has_left: bool  # A redirect to another origin led there.
    base: URL  # Its relative URLs are under this.


class NoCard(Refusal):
    """`misses` has each place that was tried, with what was there."""

    def __init__(self, advice: str, misses: list[tuple[URL, FetchError]], outage: Outage | None) -> None:
        super().__init__(Reason.AGENT_UNREACHABLE, advice)
        self.misses, self.outage = misses, outage


class _Forbidden(FetchError):
    """A redirect led to an address that is not allowed."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(f"the agent's card redirects to another origin, and there {refusal.advice}")
        self.refusal = Refusal(refusal.reason, str(self)).at(refusal.address)


class CardFinder:
    """Makes one search, which may take `timeout` seconds in all."""

    def __init__(self, client: Client, tokens: Tokens, query: CardQuery, timeout: float) -> None:
        self._client = client
        self._tokens = tokens
        self._query = query
        self._deadline = asyncio.get_running_loop().time() + timeout
        self._shown: Presented | None = None
        self._no_token: Refusal | None = None
        self._has_renewed = False

    async def find(self) -> FoundCard:
        """Returns the first usable card. Raises NoCard, or Refusal for an address that is not allowed.

        A place that is down ends the search, since a later one may have another agent's card. One that
        redirects to no card does not, since many servers redirect every path that they do not know.
        """
        query, misses, forbidden = self._query, [], None
        for place in dict.fromkeys(query.places):
            try:
                return _usable(query, place, *await self.fetch(place))
            except _Forbidden as error:
                forbidden = forbidden or error.refusal
                continue
            except FetchError as error:
                misses.append((place, type(error)(str(error), error.status)))
            if _is_down(misses[-1][1]):
                break
        if forbidden:
            raise forbidden.again()
        place, telling = min(misses, key=lambda miss: _rank(miss[1]))
        advice = f"the agent's card cannot be read ({telling}); {_remedy(query, place, telling)}"
        raise NoCard(advice, misses, _outage(telling)).at(place.with_user(None).with_query(None))

    async def fetch(self, url: URL, redirects: int = MAX_REDIRECTS) -> tuple[Any, URL, bool]:
        """Returns the JSON document, its last URL, and whether that was reached from another origin.

        A redirect that leaves the origin ends the first URL's trust and its credential for good.
        Raises FetchError or Refusal.
        """
        has_left, status = False, 0
        for _ in range(redirects + 1):
            try:
                return await self._ask(url, has_left), url, has_left
            except Refusal as refusal:
                if has_left and refusal.reason is Reason.ADDRESS_NOT_ALLOWED:
                    raise _Forbidden(refusal) from None
                raise
            except FetchError as error:
                if has_left and not error.location:
                    raise FetchError(f"it redirects to another origin, and there {error}", status) from None
                if not (error.location and redirects):
                    raise
                status, location = error.status, _without_secret(error.location, self._query.credential)
            if location is None:
                raise FetchError("it redirects to a URL that holds its key", status)
            if not (target := urls.joined(url, location)):
                raise FetchError("it redirects to what is not an HTTP URL", status)
            has_left |= not urls.same_origin(url, target)
            url = target.with_user(None).with_fragment(None)
        raise FetchError(f"it redirects more than {redirects} times", status)

    async def _ask(self, url: URL, has_left: bool) -> Any:
        """Fetches one URL.

        A search renews a refused token once, since a token endpoint may count its tokens.
        """
        credential, way = self._query.credential, self._query.way_to(url, has_left)
        if not credential or has_left or not urls.same_origin(url, self._query.url):
            return await self._get(way, NOTHING)
        self._shown = self._shown or await self._present(credential)
        try:
            return await self._get(way, self._shown)
        except FetchError as error:
            if self._no_token and error.status in _LOCKED:
                raise self._no_token.again() from None
            if self._has_renewed or not (self._shown.token and error.status == 401):
                raise
        self._shown, self._has_renewed = await presented(credential, self._tokens, self._shown.token), True
        return await self._get(way, self._shown)

    async def _present(self, credential: Credential) -> Presented:
        """Returns the credentials to send.

        Most cards are public, so one is still asked for while its token endpoint is down.
        """
        try:
            return await presented(credential, self._tokens)
        except Refusal as refusal:
            self._no_token = refusal.again()
            return NOTHING._replace(certificate=credential.key_pair)

    async def _get(self, way: Interface, shown: Presented) -> Any:
        version = {"A2A-Version": self._query.version} if self._query.version else {}
        return await self._client.json(
            _with_query(way.upstream, shown.query),
            trusted=way.trusted,
            direct=way.direct,
            address=way.address,
            timeout=self._deadline - asyncio.get_running_loop().time(),
            headers=shown.headers | version,
            certificate=shown.certificate,
        )


def is_outage(refusal: Refusal) -> bool:
    """Tells whether a search failed with no word from the agent on its card, nor on who may read it."""
    return refusal.outage is not None or refusal.reason is Reason.OVERLOADED


def usual_places(url: URL, version: str = "") -> list[URL]:
    """Lists where a card may be: the well-known paths under the URL and its origin, then platforms' own."""
    under = url.raw_path.rstrip("/")
    paths = [base + path for base in (under, "") for path in cards.PATHS]
    versions = ("1.0", "0.3") if version == V10 else ("0.3", "1.0")
    paths += [f"{under}/agentCard/v{each}" for each in versions]  # Microsoft Foundry
    if named := _NAMED_AGENT.fullmatch(under):  # Mastra
        paths.append(f"{named[1]}/.well-known/{named[2]}/agent-card.json")
    return [url.with_path(path, encoded=True) for path in paths]


def _usable(query: CardQuery, place: URL, document: Any, found_at: URL, has_left: bool) -> FoundCard:
    """Validates a fetched card.

    A peer's card that a redirect has taken to another origin has its relative URLs there.
    """
    try:
        card = cards.tidied(document)
    except ValueError as error:
        raise FetchError(str(error), 200) from None
    base = query.url if query.is_own or urls.same_origin(place, found_at) else found_at.origin()
    if not (listed := cards.interfaces(card)):
        raise FetchError(cards.why_none(card), 200)
    if not interfaces.parsed(listed, base):
        raise FetchError("none of its interfaces has an HTTP URL", 200)
    return FoundCard(card, document, place, query.way_to(found_at, has_left), has_left, base)


def _without_secret(location: str, credential: Credential | None) -> str | None:
    key = credential.api_key if credential else None
    is_in_query = key and key.location == "query"
    return locations.without_key(location, key.name, key.file.text) if key and is_in_query else location


def _with_query(url: URL, secret: str) -> URL:
    if not secret:
        return url
    return URL(f"{url.with_fragment(None)}{'&' if url.raw_query_string else '?'}{secret}", encoded=True)


def _is_down(miss: FetchError) -> bool:
    return not 0 < miss.status < 500 or miss.status in _BUSY


def _outage(miss: FetchError) -> Outage | None:
    """Returns the kind of outage that a failed fetch shows. A refused client certificate shows none."""
    if not _is_down(miss) or _is_about_a_certificate(miss):
        return None
    return Outage.BUSY if miss.status else Outage.SILENT


def _is_about_a_certificate(miss: FetchError) -> bool:
    return not miss.status and CERTIFICATE_KEY in str(miss)


def _rank(miss: FetchError) -> int:
    """Ranks a failed fetch. The lower the number, the more it says about why there is no card."""
    if miss.status in _LOCKED:
        return 0
    if miss.status == 200 and not isinstance(miss, NotJson):
        return 1
    return 2 if _is_down(miss) else 3 if 300 <= miss.status < 400 else 4


def _remedy(query: CardQuery, place: URL, miss: FetchError) -> str:
    if isinstance(miss, RefusedByProxy) and miss.status != 404:
        return "that is to be mended at its proxy"
    key = "the agent's `credentials`" if query.is_own else "its entry in targets.credentials"
    egress = "check the egress proxy's rules and login, or else " if "egress proxy" in str(miss) else ""
    if miss.status in _LOCKED:
        if query.credential and query.credential.exchanges_token:
            return (
                "under `grant: token_exchange` a card is fetched with no token, so give it a public card_url"
            )
        if query.credential and not urls.same_origin(place, query.url):
            return f"{key} goes only to the origin of its url, so give it a card_url there"
        return f"{egress}{'check' if query.credential else 'set'} {key}"
    if _is_about_a_certificate(miss):
        return f"{egress}check `tls` in {key}"
    is_down = f"{egress}check its url, and that it runs"
    if not miss.status:
        return is_down + (" or raise limits.card" if "timed out" in str(miss) else "")
    if _is_down(miss):  # Some servers answer 500 to a path that they do not know.
        return f"{is_down}, or set its card_url"
    return "correct its card" if _rank(miss) == 1 else "check its url, or set its card_url"
