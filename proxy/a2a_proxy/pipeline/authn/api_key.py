"""An API key, in a header, the query or a cookie. It is taken out of the request."""

import hmac
from hashlib import sha256

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.authn.credential import Credential
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire import places
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Request


def authenticate(request: Request, agent: Agent) -> Credential | None:
    settings = agent.callers.api_key
    if not settings or not (given := places.take(request, settings.location, settings.name)):
        return None
    hashed = sha256(given[0].encode(errors="surrogateescape")).digest()
    names = [name for name, known in settings.keys.items() if hmac.compare_digest(hashed, known)]
    if len(given) > 1 or not names:
        advice = f"{settings.name} must hold one key that this agent knows; ask its operator for one"
        raise Refusal(Reason.CREDENTIAL_INVALID, advice)
    return Credential(Caller(f"key:{names[0]}", "api_key"))
