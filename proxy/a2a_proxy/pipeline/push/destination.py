"""Decides whether a relay may deliver to a webhook, both when a call names it and at each delivery."""

from contextlib import suppress

from yarl import URL

from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import webhooks
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.urls import web_url


def allowed_url(relay: PushRelay, text: str) -> URL:
    """Raises WEBHOOK_NOT_ALLOWED. Audit mode waives `webhooks.allow`, as it does without a relay."""
    setting = "webhooks.allow" if relay.side == "inbound" else "targets.webhooks.allow"
    is_waived = relay.side == "inbound" and relay.agent.mode == "audit"
    if not is_waived and (refusal := webhooks.bad_url(relay.settings, [text], setting)):
        raise refusal
    if not (url := web_url(text)) or url.user is not None:
        raise webhooks.malformed_url()
    return url


async def check_address(runtime: Runtime, url: URL) -> None:
    """Raises ADDRESS_NOT_ALLOWED for a host that is known to be private. One that does not resolve passes."""
    client, host = runtime.directory.client, url.raw_host or ""
    try:
        with suppress(OSError, UnicodeError):
            if client.egress.via(url):
                await client.guard.check_for_egress(host)
            else:
                await client.guard.addresses(host, url.port or 0, trusted=False)
    except Refusal:
        raise private_address().at(host) from None


def private_address() -> Refusal:
    advice = "the webhook's address is private, loopback or link-local, and outside network.allow"
    return Refusal(Reason.ADDRESS_NOT_ALLOWED, f"{advice}; use another, or poll the task")
