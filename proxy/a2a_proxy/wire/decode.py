"""Understands a request as exactly one A2A operation, or refuses it."""

from a2a_proxy.wire import fields, headers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS, Codec
from a2a_proxy.wire.operations import version_of
from a2a_proxy.wire.refusal import VERSION_NOT_SUPPORTED, malformed, quoted
from a2a_proxy.wire.traffic import Binding

_REST_ENDINGS = (":send", ":stream", ":cancel", ":subscribe", "/pushNotificationConfigs")


def decode(call: Call, max_depth: int, max_values: int) -> None:
    """Fills in the call. Raises Refusal for anything that an agent could read differently."""
    codec = CODECS[call.binding]
    codec.read_request(call, max_depth, max_values)
    headers.check(call.request)
    if codec.is_a2a:
        _check_version(call, codec)
        fields.read(call)


def likely_binding(method: str, path: str) -> Binding:
    """Guesses the binding of an HTTP request, so that it can be refused before it is routed."""
    return Binding.JSONRPC if method == "POST" and not path.endswith(_REST_ENDINGS) else Binding.REST


def _check_version(call: Call, codec: Codec) -> None:
    stated = headers.stated_version(call.request)
    if version_of(stated) != call.version and (stated or codec.states_version):
        found = quoted(stated) if stated else "absent, which means 0.3"
        raise malformed(
            f"this is an A2A {call.version} call, and A2A-Version is {found}; "
            f"send A2A-Version: {call.version}",
            VERSION_NOT_SUPPORTED,
        )
