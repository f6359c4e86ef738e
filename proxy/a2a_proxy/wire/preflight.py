"""Maps a CORS preflight to the call that it stands for, and strips it before it goes to an agent."""

from collections.abc import Sequence

from a2a_proxy.wire import cors, paths
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.traffic import Binding, Headers, Request

_PASSED = (cors.ORIGIN, "User-Agent")  # Some firewalls refuse a request that names no user agent.


def read_path(call: Call, binding: Binding, path: str) -> None:
    """Fills in what the method and the path say of a call that is yet to come. Raises Refusal as it would."""
    call.binding = binding
    if binding is Binding.REST:
        _, call.version, named = paths.match(call.request.method, path)
        call.tenant = named.get("tenant", "")
    elif binding is Binding.HTTP:
        paths.check_contained(path)


def message_path(interface: Interface) -> str | None:
    """Returns what follows the interface's URL in a request that sends a message, or None on gRPC."""
    if interface.binding is Binding.REST:
        return "/message:send" if interface.version == V10 else "/v1/message:send"
    return None if interface.binding is Binding.GRPC else ""


def bare(original: Request, method: str, path: str, query: str) -> Request:
    """Returns a request with the page's origin, and nothing that could be a credential."""
    headers = Headers({name: original.headers[name] for name in _PASSED if name in original.headers})
    return Request(method, path, query, headers, {}, b"")


def asking(original: Request, path: str, query: str, method: str, names: Sequence[str]) -> Request:
    """Returns a preflight for a call with this method and the headers of these names."""
    request = bare(original, "OPTIONS", path, query)
    request.headers[cors.REQUEST_METHOD] = method
    if names:
        request.headers[cors.REQUEST_HEADERS] = ",".join(names)
    if original.headers.get(cors.REQUEST_PRIVATE_NETWORK) == "true":
        request.headers[cors.REQUEST_PRIVATE_NETWORK] = "true"
    return request
