"""Decodes a request as exactly one A2A operation, or refuses it."""

from collections.abc import Container

from a2a_proxy.wire import fields, headers, legacy_card, versions
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.traffic import Binding

_REST_ENDINGS = (":send", ":stream", ":cancel", ":subscribe", "/pushNotificationConfigs")


def decode(call: Call, max_depth: int, max_values: int, extension_methods: Container[str] = ()) -> None:
    """Fills in the call. Raises Refusal for anything that an agent could read differently."""
    codec = CODECS[call.binding]
    codec.read_request(call, max_depth, max_values, extension_methods)
    headers.check(call.request)
    if not codec.is_a2a:
        return
    stated = versions.stated(call)
    fields.read(call)
    if call.method:  # An extension's method has no version but the stated one.
        call.version = stated
    elif stated != call.version and codec.states_version and call.request.path != legacy_card.PATH:
        call.other_version = stated
        versions.check_readings(call)


def likely_binding(method: str, path: str) -> Binding:
    """Guesses the binding of an HTTP request, so that it can be refused before it is routed."""
    return Binding.JSONRPC if method == "POST" and not path.endswith(_REST_ENDINGS) else Binding.REST
