"""The client of a registry's HTTP API. Each response is checked against what was asked for."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from yarl import URL

from a2a_proxy.config.models import Registry
from a2a_proxy.crypto.did import is_did
from a2a_proxy.directory.cache import MIB, Cache
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.directory.footprint import footprint
from a2a_proxy.directory.listing import Listing
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record
from a2a_proxy.wire.urls import as_written

PAGE = 100
MAX_PAGES = 200
PAGES_AT_ONCE = 8
RETRY_SECONDS = 1
CHECK_SECONDS = 2  # Whether it answers is asked at most once in this time, and awaited for half as long.
IDLE_CHECK_SECONDS = 30  # It is asked this often while no lookup fails.
TOP_SCORE = 100
SEARCHES_ROOM = 96 * MIB  # for the results of all searches, and so the most that one reads
LONG_SEARCHES = 2  # Only this many at once go past their first page.


class Search(NamedTuple):
    capability: str = ""
    query: str = ""
    url: str = ""  # without its trailing slash
    min_trust: float = 0
    only_live: bool = False


class _SearchPage(NamedTuple):
    records: list[Record]  # those that match the search
    dids: frozenset[str]  # of all its records
    pages: int


class _Result(Listing):
    __slots__ = ("weight",)

    def __init__(self, records: Iterable[Record], weight: int) -> None:
        super().__init__(records)
        self.weight = weight


class HttpRegistry:
    def __init__(self, client: Client, settings: Registry) -> None:
        self._client = client
        self._settings = settings
        self._headers = {"Authorization": f"Bearer {settings.token_file.text}"} if settings.token_file else {}
        fresh, stale, retry = settings.cache, settings.max_stale, min(settings.cache, RETRY_SECONDS)
        cache = partial(Cache, fresh=fresh, stale=stale, retry=retry)
        self.agents: Cache[str, Record | None] = cache(self._agent, room=32 * MIB, weigh=_weight)
        self.searches: Cache[Search, _Result] = cache(
            self._search, size=4096, room=SEARCHES_ROOM, weigh=attrgetter("weight"), concurrency=32
        )
        self._long_searches = asyncio.Semaphore(LONG_SEARCHES)
        self._checks: Cache[None, None] = Cache(self._check, fresh=CHECK_SECONDS, retry=CHECK_SECONDS)
        self._check_at = monotonic() + IDLE_CHECK_SECONDS

    async def watch(self) -> str | None:
        """Checks it if a lookup has failed or a check is due. Says why the last check failed, if it did."""
        if monotonic() >= self._check_at:
            with suppress(Refusal):
                await self._checks.get(None)
        return self._last_failure()

    async def failure(self) -> str | None:
        """Says why it does not answer, which its callers do not notice while they get stale records."""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS / 2):
                await self._checks.get(None)
        return self._last_failure()

    def _last_failure(self) -> str | None:
        if not (failed := self._checks.failure(None)):
            return None
        stale = (
            f"Cached records are used until they are registry.max_stale old, {self._settings.max_stale:g} s"
        )
        return f"{failed.advice.removesuffix(_RETRY)}. {stale}"

    async def _check(self, _: None) -> None:
        await self._page(Search())
        self._check_at = monotonic() + IDLE_CHECK_SECONDS

    async def check_live(self, did: str) -> bool:
        answer = await self._ask(f"/api/agents/{quote(did, safe='')}/liveness", b"{}")
        return isinstance(answer, dict) and answer.get("isLive") is True

    async def _agent(self, did: str) -> Record | None:
        """Fetches one record, or returns None.

        A caller may have a name of another kind, which a registry that knows only DIDs calls malformed.
        """
        unknown = (404,) if is_did(did) else (400, 404, 422)
        if (answer := await self._ask(f"/api/agents/{quote(did, safe='')}", unknown=unknown)) is _NOT_FOUND:
            return None
        try:
            record = Record.from_json(answer)
        except ValueError as error:
            raise self._failed(str(error)) from None
        if record.did != did:
            raise self._failed("it answered with another agent than the one asked for")
        return record

    async def _search(self, search: Search) -> _Result:
        first = await self._page(search)
        if search.url and not first.records:  # A registry compares URLs as they were registered.
            first = await self._page(search := search._replace(url=f"{search.url}/"))
        records = first.records
        if first.pages > 1:
            async with self._long_searches:
                second = await self._page(search, 2)
                if second.dids and second.dids <= first.dids:  # This registry ignores `page`.
                    records += await self._most_trusted(search)
                else:
                    records += second.records
                    await self._read_on(search, records, range(3, first.pages + 1))
        found: dict[str, Record] = {}
        for record in records:
            found.setdefault(record.did, record)
        return _Result(found.values(), sum(map(_weight, found.values())))

    async def _read_on(self, search: Search, records: list[Record], left: range) -> None:
        """Adds the records of the pages that are left, for as long as there is room."""
        weight = sum(map(_weight, records))
        while left and weight < SEARCHES_ROOM:
            numbers, left = left[:PAGES_AT_ONCE], left[PAGES_AT_ONCE:]
            for page in await asyncio.gather(*(self._page(search, number) for number in numbers)):
                records += page.records
                weight += sum(map(_weight, page.records))

    async def _most_trusted(self, search: Search) -> list[Record]:
        """Bisects for the lowest `minTrustScore` whose agents fit on one page. Returns all that it saw."""
        too_low, high_enough, records = int(search.min_trust), TOP_SCORE + 1, []
        while high_enough - too_low > 1:
            score = (too_low + high_enough) // 2
            page = await self._page(search._replace(min_trust=score))
            records += page.records
            too_low, high_enough = (score, high_enough) if page.pages > 1 else (too_low, score)
        return records

    async def _page(self, search: Search, number: int = 1) -> _SearchPage:
        """Leaves out a filter that is off: `isLive=false` finds the dead, and a score of 0 the scored."""
        query = {
            "capability": search.capability,
            "query": search.query,
            "url": search.url,
            "minTrustScore": search.min_trust and f"{search.min_trust:.15g}",
            "isLive": search.only_live and "true",
            "limit": PAGE,
            "page": number > 1 and number,
        }
        answer = await self._ask(
            "/api/discover?" + urlencode({k: v for k, v in query.items() if v}, quote_via=quote)
        )
        if not isinstance(answer, dict) or not isinstance(answer.get("items"), list):
            raise self._failed("its answer is not a page of agents")
        records, pages = list(map(_read, answer["items"])), answer.get("totalPages")
        return _SearchPage(
            [record for record in records if _matches(record, search)],
            frozenset(record.did for record in records),
            min(pages, MAX_PAGES) if type(pages) is int else 1,
        )

    async def _ask(self, path: str, body: bytes | None = None, unknown: tuple[int, ...] = (404,)) -> Any:
        """Posts the JSON `body`, or without one gets the path. The `unknown` statuses mean not found."""
        url = URL(str(as_written(self._settings.url or "")).rstrip("/") + path, encoded=True)
        method, headers = "GET", self._headers
        if body:
            method, headers = "POST", headers | {"Content-Type": "application/json"}
        try:
            return await self._client.json(
                url, trusted=True, timeout=self._settings.timeout, method=method, headers=headers, body=body
            )
        except FetchError as error:
            if error.status in unknown:
                return _NOT_FOUND
            hint = " (see registry.token_file)" if error.status in (401, 403) else ""
            raise self._failed(f"{error}{hint}") from None

    def _failed(self, cause: str) -> Refusal:
        """Makes a check due, which tells an outage from one bad record."""
        self._check_at = 0
        return Refusal(Reason.REGISTRY_UNAVAILABLE, f"the registry failed: {cause}{_RETRY}")


_NOT_FOUND = object()
_RETRY = ". Nothing was sent; retry shortly"


def _weight(record: Record | None) -> int:
    return footprint(record, record.name, record.received) if record else 0


def _read(item: Any) -> Record:
    """Reads one search result.

    A bad record hides no good one, and is counted among the candidates that were dropped.
    """
    try:
        return Record.from_json(item)
    except ValueError:
        did = str(item.get("did")) if isinstance(item, dict) else ""
        return Record(did, did, status="malformed", is_live=False)


def _matches(record: Record, search: Search) -> bool:
    if search.url and (record.url or "").rstrip("/") != search.url.rstrip("/"):
        return False
    lacks = (
        search.capability and record.capabilities is not None and search.capability not in record.capabilities
    )
    return is_did(record.did) and not lacks
