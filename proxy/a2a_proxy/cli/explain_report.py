"""Writes what `explain` found, as JSON and as text."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from a2a_proxy.config.errors import Keys, printable
from a2a_proxy.config.loader import Loaded
from a2a_proxy.config.models import Agent, Consent, Users
from a2a_proxy.config.rules import ContentRule
from a2a_proxy.config.targets import UserPeer
from a2a_proxy.config.values import Globs
from a2a_proxy.policy.explanation.common import Explanation, Verdict
from a2a_proxy.policy.facts import User
from a2a_proxy.wire.refusal import FlowRequest
from a2a_proxy.wire.registry import Record

MAX_SETTING = 44  # characters, in text


def as_json(
    loaded: Loaded, agent: Agent, subject: dict[str, str], record: object, found: Explanation
) -> dict[str, Any]:
    def rule(verdict: Verdict) -> dict[str, Any]:
        refusal, keys = verdict.refusal, verdict.keys
        return {
            "rule": verdict.rule,
            "verdict": "fail" if refusal else "pass" if verdict.applies else "skip",
            "setting": _setting(_value(agent, keys)) if keys else None,
            "line": loaded.line("agents", agent.name, *keys) if keys else None,
            "reason": refusal and refusal.reason.value,
            "detail": refusal and refusal.advice,
        }

    refusal = found.refused and found.refused.refusal
    return {
        "config": str(loaded.document.path),
        "agent": agent.name,
        "mode": agent.mode,
        **subject,
        "registry": _listing(record) if isinstance(record, Record) else None,
        "user": found.user and _user(found.user),
        "remarks": found.remarks,
        "rules": [rule(verdict) for verdict in found.verdicts],
        "admitted": not found.refused,
        "refused": found.refused and rule(found.refused),
        "would_refuse": found.would_refuse and rule(found.would_refuse),
        "flow_request": refusal.payload if isinstance(refusal, FlowRequest) else None,
        "unknown": found.unknown,
    }


def _user(user: User) -> dict[str, Any]:
    return {"name": user.name, "scope": user.scope, "claims": user.claims, "via": user.via}


def _listing(record: Record) -> dict[str, Any]:
    return {"name": record.name, "status": record.status, "score": record.trust_score}


def as_text(report: dict[str, Any]) -> str:
    return "\n".join(printable(line.rstrip()) for line in _lines(report))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    if "target" in report:
        yield f"{report['agent']} calls {report['target']}"
    else:
        who = f"{report['caller']} ({report['method']})" if report["caller"] else "An anonymous caller"
        yield f"{who} sends {report['operation']} to {report['agent']}"
    if record := report["registry"]:
        score = "no trust score" if record["score"] is None else f"trust score {record['score']:g}"
        yield f"The registry lists it as {record['name']}: {record['status']}, {score}."
    yield from report["remarks"]

    yield ""
    rows = [(rule, rule["rule"], _short(rule["setting"] or "")) for rule in report["rules"]]
    name_width, setting_width = (max(len(row[column]) for row in rows) for column in (1, 2))
    for rule, name, setting in rows:
        verdict, place = "FAIL" if rule["reason"] else rule["verdict"], _place(report, rule)
        yield f"  {verdict}  {name:{name_width}}  {setting:{setting_width}}  {place}"
    yield ""

    deciding = report["refused"] or report["would_refuse"]
    if deciding:
        start = "Refused" if report["refused"] else "Admitted in audit mode. Enforcing would refuse it"
        yield f"{start} by {deciding['rule']}" + (f", at {_place(report, deciding)}" * bool(deciding["line"]))
        yield f"  {deciding['reason']}: {deciding['detail']}"
    else:
        yield "Admitted."
    if "scope" in (flow := report["flow_request"] or {}):
        amount = " and {max} {currency}".format(**flow["amount"]) if "amount" in flow else ""
        yield f"  The caller gets a delegation flow request for the scope {flow['scope']}{amount}."
    if report["unknown"]:
        yield "Only a real call shows:"
        yield from (f"  {question}" for question in report["unknown"])


def _place(report: dict[str, Any], rule: dict[str, Any]) -> str:
    if rule["line"]:
        return f"{report['config']}:{rule['line']}"
    return "" if rule["setting"] is None else "default"


def _short(text: str) -> str:
    return text if len(text) <= MAX_SETTING else text[: MAX_SETTING - 3] + "..."


def _value(node: Any, keys: Keys) -> Any:
    for key in keys:
        node = getattr(node, str(key)) if isinstance(node, BaseModel) else node[key]
    return node


def _setting(value: Any) -> str:
    match value:
        case Globs():
            return _setting(value.patterns)
        case Users():
            return f"allow {_setting(value.allow)}, deny {_setting(value.deny)}"
        case ContentRule():
            return f"{value.then} if {' '.join(value.when.source.split())}"
        case UserPeer():
            return value.did.patterns[0]
        case str():
            return value
        case Consent():
            return f"{value.scope}, {value.price}" if value.price else value.scope
        case None | {} if not value:
            return "none"
        case tuple() | dict():
            return f"[{', '.join(map(_setting, value))}]"
        case bool():
            return str(value).lower()
    return f"{value:g}"
