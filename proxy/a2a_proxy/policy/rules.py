"""Runs a list of `rules` on a call. The server, audit mode and `explain` all do it here."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from a2a_proxy.config.expression_cost import MAX_COST, MAX_ITERATIONS, CallSize
from a2a_proxy.config.expressions import Expression, any_of, environment
from a2a_proxy.config.rules import CallerRule, ContentRule
from a2a_proxy.policy import consent
from a2a_proxy.policy.variables import CallVariables, ValueCopier
from a2a_proxy.wire.content import Unreadable
from a2a_proxy.wire.refusal import ApprovalNeeded, Reason, Refusal, quoted

EFFORT = 8  # Reading a body for the rules takes up to this many times as long as parsing it.

_WRITTEN_BY_CALLER = ("message.data", "message.metadata", "request.json")
_WHEN = attrgetter("when")
_MISSING = re.compile(r'(?:Key not found in map|no_such_field) : "?(.*?)"?$')


class NotQuick(Exception):
    """The rules would cost more than their `budget`, and are to be run again without one."""


class Ruling(NamedTuple):
    """The first rule that matched, or that could not be evaluated."""

    rule: ContentRule
    fault: str = ""  # This says why it could not be.


class _Needs(NamedTuple):
    """What a list of rules needs of any call."""

    variables: tuple[tuple[str, str, str], ...]  # Each is a name, with its root and its field.
    keys: dict[str, set[str]]  # The rules may look for these, which are listed by their case-folded forms.
    any_match: Any  # Where all are plain, this one program shows sooner than theirs that none matches.


def first_match(rules: Sequence[ContentRule], call: CallVariables, budget: float = inf) -> Ruling | None:
    """Returns the ruling of the first rule that matches, or None.

    If an agent that ignores the case of keys would read other values, both readings must agree.
    """
    as_written = _Reading(rules, call, folds=False)
    ruling = as_written.first_match(budget)
    if not as_written.has_variant or (ruling and ruling.fault):
        return ruling
    if (other := _Reading(rules, call, folds=True).first_match(budget)) == ruling:
        return ruling
    earlier = min((each.rule for each in (ruling, other) if each), key=rules.index)
    return Ruling(earlier, "a key differs only in letter case from one that it reads")


def objection(
    rules: Sequence[ContentRule], call: CallVariables, key: str, budget: float = inf
) -> Refusal | None:
    """Returns what the call gets, or None if it may go on. `key` is the list's name in the config."""
    ruling = first_match(rules, call, budget)
    return refusal_of(ruling, call, key) if ruling else None


def refusal_of(ruling: Ruling, call: CallVariables, key: str) -> Refusal | None:
    rule, user = ruling.rule, call.facts.user_name
    if ruling.fault:
        cause = f"cannot be evaluated on this call: {ruling.fault}"
    elif rule.then == "allow":
        return None
    elif not (isinstance(rule, CallerRule) and rule.then == "approve"):
        cause = f"refuses this call: {rule.reason}" if rule.reason else "refuses this call"
    elif rule.approvers.patterns or consent.can_sign_in(call.agent, user):
        return ApprovalNeeded(rule.reason or "This call needs approval", rule.name)
    else:
        lack = "that user cannot sign in to the consent page" if user else "the call has none"
        cause = f"needs the approval of the call's user, and {lack}"
    return Refusal(Reason.RULE_DENIED, f"the rule {quoted(rule.name)} of `{key}` {cause}").by(rule.name)


@lru_cache(4096)
def _needs(*conditions: Expression) -> _Needs:
    keys: dict[str, set[str]] = {}
    for name in (name for when in conditions for name in when.names):
        keys.setdefault(name.casefold(), set()).add(name)
    read = {name for when in conditions for name in when.reads}
    any_match = any_of(conditions) if all(when.cost.is_plain for when in conditions) else None
    return _Needs(tuple((name, *name.partition(".")[::2]) for name in read), keys, any_match)


class _Reading:
    """The variables that some rules read. One that is unreadable fails only the rules that read it."""

    def __init__(self, rules: Sequence[ContentRule], call: CallVariables, folds: bool) -> None:
        self._rules, self.has_variant = rules, False
        self._parts = (
            len(parts) if (message := call.call.message) and type(parts := message.parts) is list else 0
        )
        self._texts: dict[str, int] = {}  # These are the lengths of plain texts, which need no copy.
        self._copiers: dict[str, ValueCopier] = {}
        self._faults: dict[str, str] = {}
        needs, values = _needs(*map(_WHEN, rules)), dict[str, Any]()
        self._any_match = needs.any_match
        for name, root, field in needs.variables:
            try:
                value = call.get(name)
                if type(value) is str and value.isascii() and "\0" not in value:
                    self._texts[name] = len(value)
                elif value:
                    copier = ValueCopier(needs.keys if name in _WRITTEN_BY_CALLER else {}, folds)
                    value = copier.copy(value)
                    self._copiers[name] = copier
                    self.has_variant |= copier.has_variant
            except Unreadable as cause:
                self._faults[name] = f"{name} cannot be read, since {cause}"
            else:
                (values.setdefault(root, {}) if field else values)[field or root] = value
        self._activation = environment().Activation(values)

    def first_match(self, budget: float) -> Ruling | None:
        if self._any_match and budget < inf and not self._faults:  # Only a small call has a budget.
            try:
                if self._any_match.eval(self._activation).value() is False:
                    return None
            except RuntimeError:  # Their loops together took too many turns.
                pass
        for rule in self._rules:
            if (cost := rule.when.cost.on(self._size(rule.when))) > MAX_COST:
                return Ruling(rule, "it could take too long on a call of this size; send less")
            if (budget := budget - cost) < 0:
                raise NotQuick
            if (result := self._evaluate(rule.when)) is not False:
                return Ruling(rule, "" if result is True else result)
        return None

    def _size(self, when: Expression) -> CallSize:
        copiers = [self._copiers[name] for name in when.reads & self._copiers.keys()]
        values = len(when.reads) + sum(each.values for each in copiers)
        characters = sum(each.characters for each in copiers) + sum(self._texts.get(n, 0) for n in when.reads)
        return CallSize(values, characters, max([1, *(each.longest for each in copiers)]), self._parts)

    def _evaluate(self, when: Expression) -> bool | str:
        """Returns the result, or why there is none. The library's own words may repeat the caller's."""
        if self._faults and (unreadable := when.reads & self._faults.keys()):
            return self._faults[min(unreadable)]
        try:
            result = when.program.eval(self._activation)
        except RuntimeError:
            return f"its loops take more than {MAX_ITERATIONS} turns; send less"
        value = None
        with suppress(RuntimeError):  # The library cannot give an optional value.
            value = result.value()
        if isinstance(value, bool):
            return value
        if value is None or result.type().name() != "ERROR":
            return "its result is neither true nor false"
        if missing := _MISSING.search(value):
            return (
                f"the field {quoted(missing[1])} is missing"
                if missing[1] in when.names
                else "a key is missing"
            )
        return "a value has the wrong type" if "overload" in value else "a value does not fit its use"
