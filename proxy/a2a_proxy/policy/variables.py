"""The values of a call that `rules` and `authzen` see. None of them holds a credential."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import delegation, envelope
from a2a_proxy.policy import skills
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire import content, headers, trust_metadata
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.content import MAX_DEPTH, MAX_VALUES, Unreadable

SIGNATURES = (envelope.KEY, delegation.KEY)  # These are keys of a message's metadata.

# The library would cut a text short at a NUL, and it takes no lone surrogate.
_UNFIT = re.compile("[\0\ud800-\udfff]")


class CallVariables:
    """Reads each variable of one call when it is asked for."""

    __slots__ = ("_by_kind", "agent", "call", "facts", "peer")

    def __init__(self, agent: Agent, facts: Facts, call: Call, peer: str = "") -> None:
        self.agent, self.facts, self.call, self.peer = agent, facts, call, peer
        self._by_kind: dict[str, list[Any]] | None = None

    def get(self, name: str) -> Any:
        """Returns the value as the caller wrote it. Raises Unreadable."""
        return _READERS[name](self)

    def _values_of(self, kind: str) -> list[Any]:
        if self._by_kind is None:
            parts = content.parts(self.call)
            self._by_kind = {"text": [], "data": [], "file": []}
            for part in parts:
                self._by_kind[part.kind].append(part.value)
        return self._by_kind[kind]

    def _user_claims(self) -> Mapping[str, Any]:
        """Returns all the user's claims if this proxy verified the token, or else the shared ones."""
        if not (user := self.facts.user):
            return {}
        return {**user.claims, **self.facts.claims} if user.token else user.claims

    def _metadata(self) -> dict[str, Any]:
        metadata = self.call.message.metadata if self.call.message else {}
        return {key: each for key, each in metadata.items() if key not in (*SIGNATURES, trust_metadata.KEY)}

    def _headers(self) -> dict[str, str]:
        """Servers that follow CGI read `_` as `-`, so both spellings are one header here."""
        targets = self.agent.targets
        credential = targets.credentials.get(self.peer) if targets else None
        peers_key = (
            headers.name_for_rules(credential.api_key.name) if credential and credential.api_key else ""
        )
        found: dict[str, str] = {}
        for written, value in self.call.request.headers.items():
            if (name := headers.name_for_rules(written)) and name != peers_key:
                found[name] = f"{found[name]}, {value}" if name in found else value
        return found

    def _of_request(self, read: Callable[[Any], Any], otherwise: Any) -> Any:
        return read(self.call.request) if self.facts.is_opaque else otherwise


_READERS: dict[str, Callable[[CallVariables], Any]] = {
    "caller.name": lambda v: v.facts.caller.name,
    "caller.method": lambda v: v.facts.caller.method,
    "caller.score": lambda v: (v.facts.record and v.facts.record.trust_score) or 0,
    "caller.claims": lambda v: v.facts.claims if v.facts.caller.method == "jwt" else {},
    "user.name": lambda v: v.facts.user_name,
    "user.claims": CallVariables._user_claims,
    "user.via": lambda v: list(v.facts.user.via) if v.facts.user else [],
    "peer": lambda v: v.peer,
    "agent": lambda v: v.agent.name,
    "operation": lambda v: v.call.name,
    "skill": lambda v: (
        v.facts.skill if v.facts.is_outgoing else skills.name(v.agent, v.facts) or v.facts.skill
    ),
    "message.text": lambda v: "\n".join(v._values_of("text")),
    "message.data": lambda v: v._values_of("data"),
    "message.files": lambda v: list(map(content.file_summary, v._values_of("file"))),
    "message.metadata": CallVariables._metadata,
    "headers": CallVariables._headers,
    "request.method": lambda v: v._of_request(lambda request: request.method, ""),
    "request.path": lambda v: v._of_request(content.plain_path, ""),
    "request.json": lambda v: v._of_request(content.json_body, {}),
}


class ValueCopier:
    """Copies one variable's JSON value into the form that CEL takes, and measures it.

    `names` has the keys that the rules look for, by their folded form. A key that differs from one of them
    only in case is noted, and with `folds` takes its place, as in a parser that ignores case.
    """

    __slots__ = ("_folds", "_names", "characters", "has_variant", "longest", "values")

    def __init__(self, names: Mapping[str, Collection[str]], folds: bool = False) -> None:
        self._names, self._folds = names, folds
        self.values = self.characters = self.longest = 0
        self.has_variant = False

    def copy(self, value: Any, depth: int = 0) -> Any:
        """Copies a JSON value for the rules.

        A whole number is an integer on every binding, though gRPC has only doubles. Raises Unreadable.
        """
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise Unreadable(f"it has more than {MAX_VALUES} values, or nests deeper than {MAX_DEPTH}")
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, (dict, list)) and len(value) > self.longest:
            self.longest = len(value)
        if isinstance(value, dict):
            return self._object(value, depth + 1)
        if isinstance(value, list):
            return [self.copy(item, depth + 1) for item in value]
        if value is None or isinstance(value, bool):
            return value
        return int(value) if abs(value) < 2**63 and value == int(value) else float(str(value))

    def _text(self, text: str) -> str:
        self.characters += len(text)
        return text if text.isascii() and "\0" not in text else _without_unfit(text)

    def _object(self, members: dict[str, Any], depth: int) -> dict[str, Any]:
        copied = {self._text(key): self.copy(value, depth) for key, value in members.items()}
        variants = [(n, key) for key in copied for n in self._names.get(key.casefold(), ()) if n != key]
        if len(copied) < len(members) or len(dict(variants)) < len(variants):
            raise Unreadable("two keys of one object may be read as one")
        self.has_variant |= bool(variants)
        return copied | {name: copied[key] for name, key in variants} if self._folds else copied


def _without_unfit(text: str) -> str:
    """Works in slices, since a search holds up every other thread while it runs."""
    step = 1 << 18
    return "".join([_UNFIT.sub("\ufffd", text[at : at + step]) for at in range(0, len(text), step)])
