"""Chooses the addresses at which a new config listens, from the options of `init` and the free ports."""

import errno
import re
import socket
from itertools import count

from a2a_proxy.cli.common import fail
from a2a_proxy.cli.options import blame, web_address
from a2a_proxy.config import parse
from a2a_proxy.config.public_place import PublicPlace
from a2a_proxy.config.starter import ListenerPlan
from a2a_proxy.config.values import Address

PORTS = (8080, 8081, 9090)  # inbound, outbound and admin
GRPC_PORTS = (8443, 8444)  # inbound and outbound


def public_place(text: str) -> PublicPlace:
    with blame("--public-url"):
        return PublicPlace.parse(web_address(text, "--public-url", "https"))


def inbound_address(public: PublicPlace | None, text: str | None, has_tls: bool) -> Address | None:
    """Returns the inbound listener's address, or None if any port will do."""
    with blame("--listen"):
        address = parse.address(text.strip()) if text else public.listen(has_tls) if public else None
    if address and not _is_free(address.port):
        fail(f"Port {address.port} is in use. Give another in {'--listen' if text else '--public-url'}.", 2)
    return address


def plan(
    public: PublicPlace | None,
    inbound: Address | None,
    tls: dict[str, str],
    needs_grpc: bool,
    agent_urls: list[str],
) -> ListenerPlan:
    """Picks a free port for each listener.

    A public URL on loopback means that other proxies share this machine. They may not be running yet, so the
    usual ports are left to them.
    """
    usual = public.spare_ports() if public and public.address.loopback else PORTS + GRPC_PORTS
    taken = {int(port) for url in agent_urls for port in re.findall(r":([0-9]{1,5})(?:/|$)", url)}
    taken |= {each.port for each in (inbound, public and public.address) if each}
    ports = _free_ports(usual[1 if inbound else 0 : 5 if needs_grpc else 3], taken)
    return ListenerPlan(inbound or Address("127.0.0.1", ports.pop(0)), ports, public, tls)


def _free_ports(usual_ports: tuple[int, ...], taken: set[int]) -> list[int]:
    """Returns the usual ports, or the next ones that neither the agent nor another program uses."""
    ports: list[int] = []
    for usual in usual_ports:
        ports.append(next(port for port in count(usual) if port not in {*taken, *ports} and _is_free(port)))
    return ports


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True
