"""Authenticates by a client certificate: the connection's, or one that a trusted proxy forwards."""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from a2a_proxy.config.models import Agent
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.crypto import certificates
    from a2a_proxy.wire import forwarded_cert
else:
    certificates = LazyModule("a2a_proxy.crypto.certificates")
    forwarded_cert = LazyModule("a2a_proxy.wire.forwarded_cert")

_SCHEME = {
    "type": "mutualTLS",
    "description": "A client certificate from an authority that the proxy trusts.",
}


class MtlsAuthenticator(Authenticator):
    method = "mtls"

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        """Names the caller by its certificate.

        A forwarded certificate takes precedence, since the connection's then belongs to the proxy in between.

        An agent that does not accept certificates still looks for their names in `callers.deny`. A mesh adds
        one to every call, so one that names nobody is refused only where it would have named the caller.
        """
        accept = agent.callers.accept
        if self.method not in accept and not agent.callers.deny.patterns:
            return None
        element, der = _forwarded(ctx, call), ctx.client.certificate
        is_needed = self.method in accept and not any(each.caller.method in accept for each in earlier)
        names = []
        for shown in (each for each in (element, der) if each is not None):
            try:
                names.append(_name(shown))
            except ValueError as error:
                if is_needed and not names:
                    raise _invalid(str(error)) from None
        return (
            VerifiedCredential(Caller(names[0], self.method), other_names=tuple(names[1:])) if names else None
        )

    def challenge(self, ctx: Context, agent: Agent) -> str | None:
        return f'MutualTLS realm="{agent.did}"'

    def security_schemes(self, agent: Agent) -> list[SecurityScheme]:
        return [SecurityScheme("trustProxyMtls", dict(_SCHEME))]


def _forwarded(ctx: Context, call: Call) -> dict[str, list[str]] | None:
    """Returns what the nearest proxy says of its client's certificate, if that is to be believed."""
    inbound = ctx.runtime.config.inbound
    if not (ctx.client.is_trusted_proxy and inbound and inbound.forwarded_client_cert):
        return None
    if not (last_line := call.request.headers.getall(forwarded_cert.HEADER, [""])[-1]):
        return None
    try:
        return forwarded_cert.last_element(last_line)
    except ValueError as error:  # A caller could have broken it, to hide a name from `callers.deny`.
        raise _invalid(str(error)) from None


def _name(shown: dict[str, list[str]] | bytes) -> str:
    """Raises ValueError if the certificate names nobody, and Refusal if its connection has outlived it."""
    if isinstance(shown, dict):
        return certificates.forwarded_name(shown)
    holder = _holder(shown)
    if holder.expires < time.time():
        raise _invalid("it has expired since this connection was opened; connect with a new one")
    return holder.name


@lru_cache(maxsize=256)
def _holder(der: bytes) -> "certificates.Holder":
    """Reads a certificate's names. This is cached, since every call on a connection has the same one."""
    return certificates.holder(der)


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.CREDENTIAL_INVALID, f"the client certificate is refused: {cause}")
