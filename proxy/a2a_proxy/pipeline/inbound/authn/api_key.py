"""Authenticates by an API key in a header, the query or a cookie, and removes the key from the request."""

import hmac
from collections.abc import Sequence
from hashlib import sha256

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire import caller_names, places
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal


class ApiKeyAuthenticator(Authenticator):
    method = "api_key"
    is_opt_in = True

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        settings = agent.callers.api_key
        if not settings or not (given := places.take(call.request, settings.location, settings.name)):
            return None
        hashed = sha256(given[0].encode(errors="surrogateescape")).digest()
        names = [name for name, known in settings.keys.items() if hmac.compare_digest(hashed, known)]
        if len(given) > 1 or not names:
            advice = f"{settings.name} must hold one key that this agent knows; ask its operator for one"
            raise Refusal(Reason.CREDENTIAL_INVALID, advice).under("callers", "api_key")
        return VerifiedCredential(Caller(caller_names.of_key(names[0]), self.method))

    def challenge(self, ctx: Context, agent: Agent) -> str | None:
        key = agent.callers.api_key
        return f'ApiKey realm="{agent.did}", in="{key.location}", name="{key.name}"' if key else None

    def security_schemes(self, agent: Agent) -> list[SecurityScheme]:
        if not (key := agent.callers.api_key):
            return []
        return [SecurityScheme("trustProxyApiKey", {"type": "apiKey", "in": key.location, "name": key.name})]
