"""Writes a call as an OpenID AuthZEN access evaluation.

It has the variables of `rules`, all as properties of the subject or the resource, since Cerbos shows a
policy nothing of the action's properties or of the context.
"""

import json
import re
from typing import Any

from a2a_proxy.config.rules import Authzen
from a2a_proxy.policy.facts import ANONYMOUS
from a2a_proxy.policy.variables import CallVariables, ValueCopier
from a2a_proxy.wire.content import Unreadable
from a2a_proxy.wire.refusal import Reason, Refusal

MAX_SIZE = 2 << 20

_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{\[]")


def evaluation(settings: Authzen, call: CallVariables) -> bytes:
    """Raises RULE_DENIED for a call whose content the decision point could not be shown whole."""

    def group(root: str, *fields: str) -> dict[str, Any]:
        return {field: ValueCopier({}).copy(call.get(f"{root}.{field}")) for field in fields}

    try:
        subject = group("caller", "method", "score", "claims") | {
            "user": group("user", "name", "claims", "via")
        }
        resource = {"did": call.agent.did, "peer": call.peer, "skill": call.get("skill")}
        if call.facts.is_opaque:
            has_json = settings.send_content and not call.call.request.upgrade and _may_be_read_as_json(call)
            resource["request"] = group("request", "method", "path", *["json"] * has_json)
        elif settings.send_content:
            resource["message"] = group("message", "text", "data", "files", "metadata")
        if settings.send_content:
            resource["headers"] = ValueCopier({}).copy(call.get("headers"))
        return _written(
            subject={"type": "caller", "id": call.get("caller.name") or ANONYMOUS, "properties": subject},
            action={"name": call.get("operation")},
            resource={"type": "agent", "id": call.get("agent"), "properties": resource},
        )
    except Unreadable as cause:
        advice = f"`authzen` cannot be shown this call, since {cause}; see authzen.send_content"
        raise Refusal(Reason.RULE_DENIED, advice) from None


def _may_be_read_as_json(call: CallVariables) -> bool:
    """Tells whether a service might parse the body as JSON, as some do whatever its content type."""
    request = call.call.request
    says_so = (
        "json" in request.headers.get("Content-Type", "").lower() or "Content-Encoding" in request.headers
    )
    return says_so or not request.body or b"\0" in request.body[:4] or bool(_LIKE_JSON.match(request.body))


def _written(**members: Any) -> bytes:
    try:
        body = json.dumps(members, allow_nan=False, ensure_ascii=False).encode(errors="replace")
    except ValueError:
        raise Unreadable("a number is out of range") from None
    if len(body) > MAX_SIZE:
        raise Unreadable(f"its content takes more than {MAX_SIZE} bytes")
    return body
