"""Replicas of an agent: a stand-in for DNS, and pods that share one port on addresses of their own."""

import asyncio
import socket
from contextlib import suppress

from tests.support.service import Service

NAME = "hotels.pods.test"


class Dns:
    """Answers for `NAME` in this process with `addresses`, and fails with `errno` while there are none."""

    def __init__(self, monkeypatch, *addresses):
        self.addresses, self.errno = list(addresses), socket.EAI_NONAME
        real = socket.getaddrinfo

        def getaddrinfo(host, *arguments, **options):
            if host != NAME:
                return real(host, *arguments, **options)
            if not self.addresses:
                raise socket.gaierror(self.errno, "The lookup failed")
            return [info for each in self.addresses for info in real(each, *arguments, **options)]

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


class Pod(Service):
    """Passes each of `ports` at a loopback address of its own to the port that it maps to."""

    def __init__(self, address, ports):
        self.address, self._ports = address, ports
        self._servers, self._writers = [], []

    async def start(self):
        for port, inner in self._ports.items():
            self._servers.append(
                await asyncio.start_server(lambda *ends, to=inner: self._pass(*ends, to), self.address, port)
            )

    async def stop(self):
        while self._servers:
            self._servers.pop().close()
        while self._writers:
            self._writers.pop().transport.abort()

    async def _pass(self, reader, writer, port):
        theirs, inner = await asyncio.open_connection("127.0.0.1", port)
        self._writers += [writer, inner]
        await asyncio.gather(_copy(reader, inner), _copy(theirs, writer))


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()


def holder(agents, reply):
    """Returns the one agent that has the task of a reply."""
    [found] = [agent for agent in agents if has_task(agent, reply.task)]
    return found


def has_task(agent, task):
    return any(task in tasks for tasks in agent._tasks._impl.tasks.values())


async def states(proxy):
    """By replica, of the proxy's one agent that has replicas."""
    [agent] = (await proxy.admin("/api/replicas")).json["items"]
    return {each["name"]: each["state"] for each in agent["replicas"]}
