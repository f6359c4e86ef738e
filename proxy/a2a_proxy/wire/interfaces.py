"""Maps an agent's interfaces between their public URLs at the proxy and their URLs behind it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from yarl import URL

from a2a_proxy.wire.cards import Listed
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.urls import (
    absolute,
    below,
    is_internal,
    is_this_machine,
    same_origin,
    usual_path,
    web_url,
)

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


@dataclass(frozen=True, slots=True)
class Interface:
    binding: Binding
    version: str
    suffix: str  # This follows the proxy's base URL.
    upstream: URL  # Calls go here. For gRPC, its scheme says whether to use TLS.
    trusted: bool  # This is False if the address came from an untrusted source.
    tenant: str = ""
    query: str = ""  # This is the query of the URL in the card, which clients send back.
    direct: bool = False  # It is an agent behind this proxy, so no egress proxy is used.
    address: str = ""  # The proxy connects to this replica, while the host still names the server.

    @property
    def form(self) -> str:
        return f"{self.version} {self.binding}"


HEALTH_PATH = "/health"
DID_PATHS = ("/.well-known/did.json", "/did.json")

# Every peer can be called at these, wherever its own interfaces are. They lead nowhere until one is chosen.
GENERIC = (
    Interface(Binding.JSONRPC, "", "/", URL(), False),
    Interface(Binding.REST, "", "/rest", URL(), False),
)
GENERIC_GRPC = Interface(Binding.GRPC, "", "", URL(), False)
# Under a capability, this stands for the URL to which the chosen peer has redirected a JSON-RPC call.
REDIRECTED = Interface(Binding.JSONRPC, "", "/redirected/", URL(), False)


def generic_suffix(binding: Binding) -> str:
    return next((each.suffix for each in GENERIC if each.binding is binding), "")


def as_listed(url: str) -> Listed:
    """Returns a URL that is no A2A interface in a form that can be resolved like one."""
    return Listed(Binding.HTTP, V10, url)


def is_public(method: str, path: str) -> bool:
    """Tells whether a service's proxy answers the request itself, to anybody."""
    return method in ("GET", "HEAD") and path.removesuffix("/") in (HEALTH_PATH, *DID_PATHS)


def of_service(url: URL, trusted: bool, direct: bool = False) -> Interface:
    """Returns the one interface of a service that is not A2A, which takes any path."""
    return Interface(Binding.HTTP, "", "", url, trusted, direct=direct)


def of_own_agent(listed: list[Listed], agent_url: URL, public: str) -> dict[Listed, Interface]:
    """Locates a local agent's interfaces.

    The host in an agent's own card is ignored, since agents advertise `localhost` or `0.0.0.0`.
    """
    urls = parsed(listed, agent_url)
    # A card that has the agent's port right is believed about its other ports on that host.
    truthful = {url.host for url in urls.values() if url.port == agent_url.port}
    origin, base = agent_url.origin(), agent_url.raw_path.rstrip("/")
    found = {}
    for entry, url in urls.items():
        if entry.binding is Binding.GRPC:
            suffix, upstream = "", origin.with_port(url.port)
        elif (rest := below(entry.url.partition("?")[0], public)) is not None:
            suffix, upstream = rest, origin.with_path(base + rest, encoded=True)
        else:
            home = origin.with_port(url.port) if url.host in truthful else origin
            suffix, upstream = _suffix(entry, url, agent_url), home.with_path(url.raw_path, encoded=True)
        found[entry] = _interface(entry, url, suffix, upstream, trusted=True, direct=True)
    return _leading_to_the_agent(found)


def of_peer(
    listed: list[Listed], peer_url: URL, trusted: bool, base: URL | None = None
) -> dict[Listed, Interface]:
    """Locates a peer's interfaces.

    A trusted URL lends its trust to its origin, and for gRPC to its host. `base` is for relative URLs.
    """
    found = {}
    for entry, written in parsed(listed, base or peer_url).items():
        url = _as_meant(written, entry.binding, peer_url)
        if entry.binding is Binding.GRPC:
            secure = url.scheme == "https" or ("://" not in entry.url and peer_url.scheme == "https")
            upstream = url.origin().with_scheme("https" if secure else "http").with_port(url.port)
            suffix = ""
        else:
            upstream = url.origin().with_path(url.raw_path, encoded=True)
            suffix = _suffix(entry, url, peer_url)
        interface = _interface(entry, url, suffix, upstream, trusted)
        found[entry] = interface if is_near(interface, peer_url) else replace(interface, trusted=False)
    return _leading_to_the_agent(found)


def is_near(interface: Interface, peer_url: URL) -> bool:
    """Tells whether an interface is at the origin of the peer's URL, or for gRPC on its host."""
    if interface.binding is Binding.GRPC:
        return interface.upstream.host == peer_url.host
    return same_origin(interface.upstream, peer_url)


def locate(interfaces: Iterable[Interface], method: str, path: str, version: str) -> Interface | None:
    """Returns the HTTP interface that a path belongs to: JSON-RPC first, then the closest match."""
    best, best_rank = None, None
    for interface in interfaces:
        suffix = interface.suffix.rstrip("/")
        if interface.binding is Binding.JSONRPC:
            # The last slash of a generic interface is the proxy's, so a client may not expect it.
            bare = path.removesuffix("/") if interface.version else path.rstrip("/")
            fits = method == "POST" and bare == suffix
        elif interface.binding is Binding.REST:
            fits = path.startswith(suffix + "/")
        else:
            fits = interface.binding is Binding.HTTP
        rank = (interface.binding is Binding.JSONRPC, len(suffix), interface.version == version)
        if fits and (best_rank is None or rank > best_rank):
            best, best_rank = interface, rank
    return best


def as_called(chosen: Interface, located: Interface, path: str, redirected: Mapping[URL, URL]) -> Interface:
    """Returns the chosen interface with the last slash that a call to `path`, at `located`, asks for.

    A slash that was added to an interface's own path is kept. Clients add one to a base URL, and drop one,
    without meaning to, so such a change counts only if the agent has `redirected` a call that way.
    """
    if (path == located.suffix and located is not REDIRECTED) or chosen.binding is not Binding.JSONRPC:
        return chosen
    url = chosen.upstream
    if (
        located.version
        and located.suffix
        and located.suffix == chosen.suffix
        and path == located.suffix + "/"
    ):
        return replace(chosen, upstream=url.with_path(url.raw_path + "/", encoded=True))
    is_changed = located is REDIRECTED or located.version
    return replace(chosen, upstream=wanted) if is_changed and (wanted := redirected.get(url)) else chosen


def remainder(interface: Interface, path: str) -> str:
    """Returns what follows the interface's URL in a path that belongs to it.

    A client may add a path, with its first slash, to a URL that has a last one.
    """
    if interface.binding is Binding.JSONRPC:
        return ""
    suffix = interface.suffix
    return path[len(suffix if path.startswith(suffix + "/") else suffix.rstrip("/")) :]


def public_url(interface: Interface, base: str) -> str:
    return base + interface.suffix + (interface.query and f"?{interface.query}")


def own_hosts(agent_url: URL, listed: Iterable[Listed]) -> set[str]:
    """Returns the `host[:port]`s that only the agent uses. A public host in its card may be shared."""
    urls = [
        agent_url,
        *(url for entry in listed if (url := absolute(entry.url, agent_url)) and is_internal(url)),
    ]
    if is_this_machine(agent_url):
        urls += map(agent_url.with_host, _THIS_MACHINE)
    return {
        str(spelling).lower()
        for url in urls
        for spelling in (url.raw_authority.rpartition("@")[2], url.host_port_subcomponent)
    }


def is_proxys_tenant(binding: Binding, tenant: str) -> bool:
    """Tells whether a tenant is one of the proxy's paths.

    gRPC has no path, so there the proxy's cards give one as the tenant.
    """
    return binding is Binding.GRPC and tenant.startswith("/")


def _leading_to_the_agent(found: dict[Listed, Interface]) -> dict[Listed, Interface]:
    """Drops 0.3 at a URL where the agent is a tenant, since such a call would reach the default tenant."""
    every = found.values()
    as_tenant = {
        (i.binding, i.upstream) for i in every if i.tenant and not is_proxys_tenant(i.binding, i.tenant)
    }
    as_default = {(i.binding, i.upstream) for i in every if i.version == V10 and not i.tenant}
    closed = as_tenant - as_default
    return {
        entry: i for entry, i in found.items() if i.version == V10 or (i.binding, i.upstream) not in closed
    }


def parsed(listed: list[Listed], base: URL) -> dict[Listed, URL]:
    """Leaves out those that have no usable URL."""
    urls = {
        each: _grpc_url(each.url) if each.binding is Binding.GRPC else absolute(each.url, base)
        for each in listed
    }
    return {entry: url for entry, url in urls.items() if url}


def _grpc_url(text: str) -> URL | None:
    scheme, _, address = text.rpartition("://")
    secure = scheme in ("https", "grpcs") or (not scheme and address.endswith(":443"))
    return web_url(f"{'https' if secure else 'http'}://{address.lstrip('/')}")


def _as_meant(url: URL, binding: Binding, peer_url: URL) -> URL:
    """Corrects a URL in a peer's card. A peer that advertises `localhost` or `0.0.0.0` means itself.

    On this very machine, another port may really be another server's, so that stays as it is.
    """
    if not is_this_machine(url) or (is_this_machine(peer_url) and url.port != peer_url.port):
        return url
    if binding is Binding.GRPC:
        return url.with_host(peer_url.host or "")
    return peer_url.origin().join(
        url.relative().with_path("/" + url.raw_path.lstrip("/"), encoded=True, keep_query=True)
    )


def _suffix(entry: Listed, url: URL, base: URL) -> str:
    path = usual_path(url) if url.raw_path != "/" or entry.url.partition("?")[0].endswith("/") else ""
    rest = below(path, usual_path(base).rstrip("/"))
    return path if rest is None else rest


def _interface(
    entry: Listed, url: URL, suffix: str, upstream: URL, trusted: bool, direct: bool = False
) -> Interface:
    return Interface(
        entry.binding, entry.version, suffix, upstream, trusted, entry.tenant, url.raw_query_string, direct
    )
