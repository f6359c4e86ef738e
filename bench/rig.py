"""The processes under test, on loopback."""

import ctypes
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from tests.support import names, release
from tests.support.ports import free_port
from tests.support.proxy import merged
from tests.support.redis import RedisServer

CALLER, HOTELS = names.identity("caller"), names.identity("hotels")


class Running:
    def __init__(self, command, port, folder, env=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        started = time.perf_counter()
        with (folder / f"{port}.log").open("wb") as log:
            self._popen = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        self.process = psutil.Process(self._popen.pid)
        while not _listens(port):
            if self._popen.poll() is not None:
                raise RuntimeError(f"{command} ended: {(folder / f'{port}.log').read_text()}")
            time.sleep(0.01)
        self.start_seconds = time.perf_counter() - started

    def cpu(self):
        return cpu(self.process.pid)

    def memory(self):
        return self.process.memory_info().rss

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def stop(self):
        self._popen.kill()
        self._popen.wait()


class Rig(ExitStack):
    """A Redis and an agent, and whatever is then put in front of that agent."""

    def __enter__(self):
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        self.redis = self.enter_context(RedisServer(self.folder))
        self.agent = self.module("bench.agent")
        self.signer = self.agent.url + "/signing"
        return self

    @cached_property
    def released(self):
        """The `environment` in which a proxy runs the last release."""
        return release.unpack(self.folder / "release")

    def run(self, command, port, env=None):
        running = Running(command, port, self.folder, env)
        self.callback(running.stop)
        return running

    def module(self, name, *arguments):
        port = free_port()
        return self.run([sys.executable, "-m", name, port, *arguments], port)

    def bare(self):
        return self.module("bench.bare", self.agent.url)

    def inbound(self, hotels=None, callers=(CALLER,), others=0, **config):
        """As users run it: Redis, a minimum trust, metrics and the default log. `others` are more agents."""
        agent = {"url": self.agent.url, "key_file": self._key("hotels"), "callers": {"min_trust": 50}}
        agents = {"hotels": agent | {"path": "/"} | (hotels or {})}
        agents |= {f"other{n}": agent | {"key_file": self._key(f"other{n}")} for n in range(others)}
        known = [{"did": caller.did, "name": "caller", "trust_score": 90} for caller in callers]
        return self._proxy("inbound", agents, {"file": self._file(json.dumps({"agents": known}))}, config)

    def outbound(self, url=None, registry=None, caller=None, **config):
        """It calls the inbound proxy at `url`, or else the agent that signs."""
        usual = {"key_file": self._key("caller"), "targets": {"min_trust": 50, "require_proof": True}}
        agents = {"caller": merged(usual, caller or {})}
        known = [{"did": HOTELS.did, "name": "hotels", "url": url or self.signer, "trust_score": 95}]
        registry = registry or {"file": self._file(json.dumps({"agents": known}))}
        return self._proxy("outbound", agents, registry, config)

    def _proxy(self, side, agents, registry, more):
        port = free_port()
        config = {
            side: {"listen": f"127.0.0.1:{port}"},
            "admin": {"listen": f"127.0.0.1:{free_port()}"},
            "store": self.redis.url,
            "store_prefix": f"p{port}",
            "registry": registry,
            "agents": agents,
        }
        environment = more.pop("environment", None)
        if grpc_port := more.pop("grpc_port", None):
            config[side]["grpc_listen"] = f"127.0.0.1:{grpc_port}"
        path = self._file(json.dumps(config | more))
        return self.run([sys.executable, "-m", "a2a_proxy", "serve", "-c", path], port, environment)

    def _key(self, name):
        return self._file(names.seed(name).hex())

    def _file(self, text):
        path = self.folder / uuid4().hex
        path.touch(0o600)
        path.write_text(text)
        return str(path)


def cpu(pid):
    """Seconds, of all its threads. psutil's figure counts in steps of 10 ms."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
