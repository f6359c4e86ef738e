"""Finds the push configs in a call or an answer, and replaces the webhook that they name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from msgspec.structs import replace

from a2a_proxy.wire import answers, fields, paths
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import malformed
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import Binding, Headers, Request

TOKEN_HEADER = "X-A2A-Notification-Token"
MAX_CREDENTIAL = 8192
MAX_SCHEMES = 16

_FOR_THE_WEBHOOK = ("token", "authentication")
_HOLDERS = frozenset(map(folded, fields.HOOK_HOLDERS))

Members = dict[str, Any]
Place = tuple[str, ...]  # These keys lead from a call's parameters to an object in them.


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where a caller wants its notifications, and what they are to show there."""

    url: str = field(repr=False)
    token: str = field(default="", repr=False)
    schemes: Sequence[str] = ()
    credentials: str = field(default="", repr=False)

    def headers(self) -> Headers:
        """Returns the headers that the official SDKs send for such a config."""
        headers = Headers({TOKEN_HEADER: self.token} if self.token else {})
        if self.schemes and self.credentials:
            headers["Authorization"] = f"{self.schemes[0]} {self.credentials}"
        return headers

    def members(self, version: str) -> Members:
        """Returns its part of a push config, as that version writes it."""
        members: Members = {"url": self.url, **({"token": self.token} if self.token else {})}
        if self.schemes or self.credentials:
            schemes = (
                {"scheme": "".join(self.schemes[:1])} if version == V10 else {"schemes": [*self.schemes]}
            )
            members["authentication"] = schemes | (
                {"credentials": self.credentials} if self.credentials else {}
            )
        return members


class GivenConfig(NamedTuple):
    """The push config that a call gives."""

    webhook: Webhook
    id: str  # It is empty where the agent is left to choose one.
    urls: tuple[Place, ...]  # These are the objects that have its `url`.
    withheld: tuple[Place, ...]  # These are the members that only the webhook needs.

    def redirected(self, call: Call, request: Request, url: str) -> Request:
        """Returns the request with another URL, and with no token or authentication."""
        patch: Patch = {}
        for place in self.urls:
            _within(patch, place)["url"] = literal(url)
        for place in self.withheld:
            _within(patch, place[:-1])[place[-1]] = None
        return replace(request, body=CODECS[call.binding].patched_body(request, patch))


def given(call: Call) -> GivenConfig | None:
    """Returns the config of a call that names a webhook. Raises MALFORMED_REQUEST."""
    if not call.webhooks:
        return None
    if len(set(call.webhooks)) > 1:
        raise malformed("the push config names more than one url; send one")
    in_query = {folded(name) for name, _ in parse_qsl(call.request.query)}
    if call.binding is Binding.REST and not call.message and "url" in in_query:
        raise malformed("the push config's url is in the query; send it in the body")
    top = (call.params["configuration"], ("configuration",)) if call.message else (call.params, ())
    holders = list(_holders(*top))
    withheld = {
        (*place, key): value
        for members, place in holders
        for key, value in members.items()
        if key.isascii() and folded(key) in _FOR_THE_WEBHOOK
    }
    values = {folded(place[-1]): value for place, value in withheld.items() if value}
    return GivenConfig(
        _webhook(call.webhooks[0], values.get("token"), values.get("authentication", {})),
        _id_among([members for members, _ in holders]),
        tuple(place for members, place in holders if members.get("url")),
        tuple(withheld),
    )


def named_id(call: Call) -> str:
    """Returns the id of the config that a get or a delete names. Agents take the task's for none."""
    if call.binding is Binding.REST:
        return paths.match(call.request.method, call.request.path)[2].get("hook", call.task)
    params = {folded(key): value for key, value in call.params.items()}
    named = params.get("id" if call.version == V10 else "pushnotificationconfigid")
    return answers.identifier(named) or _id_in_name(params.get("name")) or call.task


def listed(result: Any) -> Iterator[tuple[Members, str]]:
    """Yields each object of a result that has a config's `url`, with that config's id or ""."""
    configs = result.get("configs", result) if isinstance(result, dict) else result
    for config in configs if isinstance(configs, list) else [configs]:
        holders = [members for members, _ in _holders(config, ())] if isinstance(config, dict) else []
        yield from ((members, _id_among(holders)) for members in holders if "url" in members)


def _holders(members: Members, place: Place) -> Iterator[tuple[Members, Place]]:
    """Yields the object, and those inside it in which any version keeps a push config."""
    yield members, place
    for key, member in members.items():
        if isinstance(member, dict) and folded(key) in _HOLDERS:
            yield from _holders(member, (*place, key))


def _id_among(holders: list[Members]) -> str:
    """Returns a push config's id.

    The innermost `id` counts. The protobuf of 0.3 may have it only beside the config, or in its name.
    """
    ids = [
        answers.identifier(each.get(key)) for key in ("id", "configId", "config_id") for each in holders[::-1]
    ]
    return next(filter(None, [*ids, *(_id_in_name(each.get("name")) for each in holders)]), "")


def _id_in_name(name: object) -> str:
    return answers.identifier(name.partition("/pushNotificationConfigs/")[2]) if isinstance(name, str) else ""


def _webhook(url: str, token: object, authentication: object) -> Webhook:
    if not isinstance(authentication, dict):
        raise malformed("a push config's authentication must be an object")
    schemes = authentication.get("schemes") or []
    if not isinstance(schemes, list) or len(schemes) > MAX_SCHEMES:
        raise malformed(f"a push config's schemes must be a list of at most {MAX_SCHEMES}")
    named = [_header_text(each, "scheme", 64) for each in (authentication.get("scheme"), *schemes)]
    return Webhook(
        url,
        _header_text(token, "token", MAX_CREDENTIAL),
        tuple(dict.fromkeys(filter(None, named))),
        _header_text(authentication.get("credentials"), "credentials", MAX_CREDENTIAL),
    )


def _header_text(value: object, name: str, longest: int) -> str:
    if value is None:
        return ""
    if not (isinstance(value, str) and len(value) <= longest and value.isprintable()):
        raise malformed(
            f"a push config's {name} goes in a header; send printable text of at most {longest} characters"
        )
    return value


def _within(patch: Patch, place: Place) -> Patch:
    for key in place:
        inner = patch.setdefault(key, {})
        assert isinstance(inner, dict), "only the last key of a place is changed"
        patch = inner
    return patch
