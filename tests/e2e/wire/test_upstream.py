"""The proxy's connections to a service, which here writes its answers by hand."""

import asyncio
import re
import socket

import pytest
from cryptography import x509

from tests.support.ports import free_port
from tests.support.service import Service
from tests.support.tls import Tls
from tests.support.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE = object()


def sized(body):
    return OK + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Raw(Service):
    """Answers the first request with the pieces of `script`, and each later one with its own path."""

    def __init__(self, *script, host="127.0.0.1", tls=None, reads_body=True):
        self.script, self.host, self.port, self.tls = list(script), host, free_port(), tls
        self.reads_body, self.heads, self.writers = reads_body, [], []

    async def start(self):
        context = self.tls and self.tls.server_context()
        self.server = await asyncio.start_server(self.serve, self.host, self.port, ssl=context)

    async def stop(self):
        self.server.close()
        for writer in self.writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        try:
            while True:
                self.heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                script, self.script = self.script, []
                if (length := re.search(rb"Content-Length: (\d+)", head)) and (self.reads_body or not script):
                    await reader.readexactly(int(length[1]))
                for piece in script or [sized(head.split()[1])]:
                    writer.close() if piece is CLOSE else writer.write(piece)
                    await asyncio.sleep(0.001)
                if script and not self.reads_body:
                    return
        except (asyncio.IncompleteReadError, OSError):
            writer.close()


@pytest.fixture
def guarding(start, stage):
    """Starts a `Raw` behind `protocol: http`, and gives a function that calls it."""

    async def guarding(service, origin="http://127.0.0.1", **inbound):
        service.url = f"{origin}:{service.port}"
        hotels = {"protocol": "http"}
        scene = await stage(agent=await start(service), hotels=hotels, inbound=inbound, outbound=False)
        caller = scene.caller(binding="HTTP+JSON")

        async def call(path="/a", method="GET", body=b""):
            request = caller.raw(body, method, path)
            request.url = scene.url + path
            return await request.send()

        return call

    return guarding


# What the service writes, the status and body that arrive, and whether its connection is used again.
ANSWERS = {
    "a length": ([sized(b"hi")], 200, b"hi", True),
    "a byte at a time": ([bytes([b]) for b in CHUNKED + b"2\r\nhi\r\n0\r\n\r\n"], 200, b"hi", True),
    "trailers": ([CHUNKED + b"2;x=y\r\nhi\r\n0\r\nContent-Encoding: br\r\n\r\n"], 200, b"hi", True),
    "interim answers": (
        [b"HTTP/1.1 100 Go\r\n\r\n", b"HTTP/1.1 102 A\r\n\r\n" + sized(b"hi")],
        200,
        b"hi",
        True,
    ),
    "an interim answer with a length": (
        [b"HTTP/1.1 103 Hints\r\nContent-Length: 0\r\n\r\n" + OK + b"\r\nhi", CLOSE],
        *(200, b"hi", False),
    ),
    "204": ([b"HTTP/1.1 204 No Content\r\n\r\n"], 204, b"", True),
    "304 with a length": ([b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"], 304, b"", True),
    "HTTP/1.0": ([sized(b"hi").replace(b"1.1", b"1.0")], 200, b"hi", False),
    "ended by closing": ([OK + b"\r\nh", b"i", CLOSE], 200, b"hi", False),
    "a promise to close": ([OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi"], 200, b"hi", False),
    "two answers": ([sized(b"hi") + sized(b"not yours")], 200, b"hi", False),
    "half of a second answer": ([sized(b"hi") + b"HTTP/1.1 200"], 200, b"hi", False),
    "more than its length": ([sized(b"hi") + b"junk"], 200, b"hi", False),
    "a body after 204": ([sized(b"junk").replace(b"200", b"204")], 204, b"", False),
    "many megabytes": ([sized(bytes(9 << 20))], 200, bytes(9 << 20), True),
}


@pytest.mark.parametrize(("script", "status", "body", "reused"), ANSWERS.values(), ids=ANSWERS)
async def test_an_answer_ends_where_http_says_and_the_next_call_gets_its_own(
    guarding, script, status, body, reused
):
    call = await guarding(service := Raw(*script))

    first, second = await call(), await call("/next")

    assert (first.status, first.body == body, second.body) == (status, True, b"/next")
    assert len(service.writers) == 2 or reused


BROKEN = {
    "cut headers": ([OK, CLOSE], "OUTCOME_UNKNOWN"),
    "a cut body": ([sized(b"hello")[:-1], CLOSE], "OUTCOME_UNKNOWN"),
    "no last chunk": ([CHUNKED + b"2\r\nhi\r\n", CLOSE], "OUTCOME_UNKNOWN"),
    "only an interim answer": ([b"HTTP/1.1 100 Continue\r\n\r\n", CLOSE], "OUTCOME_UNKNOWN"),
    "a bad chunk": ([CHUNKED + b"zz\r\n"], "INVALID_AGENT_RESPONSE"),
    "two lengths": ([OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi"], "INVALID_AGENT_RESPONSE"),
    "a length and chunks": ([CHUNKED[:-2] + b"Content-Length: 5\r\n\r\n0\r\n\r\n"], "INVALID_AGENT_RESPONSE"),
    "an endless header": ([OK + b"X: " + b"a" * (1 << 20)], "INVALID_AGENT_RESPONSE"),
    "endless headers": ([OK + b"X: a\r\n" * 200_000], "INVALID_AGENT_RESPONSE"),
    "endless trailers": ([CHUNKED + b"0\r\n" + b"X: a\r\n" * 200_000], "INVALID_AGENT_RESPONSE"),
    "endless interim answers": ([b"HTTP/1.1 100 Go\r\n\r\n" * 50_000], "INVALID_AGENT_RESPONSE"),
    "a transfer coding that was not offered": (
        [OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"],
        "INVALID_AGENT_RESPONSE",
    ),
}


@pytest.mark.parametrize(("script", "reason"), BROKEN.values(), ids=BROKEN)
async def test_a_broken_answer_is_never_passed_for_a_whole_one(guarding, script, reason):
    call = await guarding(service := Raw(*script))

    assert ((await call()).refusal, (await call("/next")).body) == (reason, b"/next")
    assert len(service.heads) == 2


async def test_head_has_the_services_length_and_no_body(guarding):
    call = await guarding(Raw(sized(b"hello")[:-5]))

    reply = await call(method="HEAD")

    assert (reply.status, reply.headers.get("Content-Length")) == (200, "5")
    assert (await call("/next")).body == b"/next"


async def test_bytes_on_an_idle_connection_close_it(guarding):
    call = await guarding(service := Raw())
    await call()

    service.writers[0].write(sized(b"not yours"))
    await eventually(service.writers[0].is_closing)

    assert (await call("/next")).body == b"/next"


async def test_a_late_answer_never_goes_to_the_next_caller(guarding):
    call = await guarding(service := Raw(b""), limits={"response": "1s"})

    assert (await call()).refusal == "AGENT_TIMEOUT"
    await eventually(service.writers[0].is_closing)
    assert (await call("/next")).body == b"/next"


async def test_an_answer_may_come_before_a_large_body_is_read(guarding):
    call = await guarding(Raw(sized(b"too much").replace(b"200", b"413"), reads_body=False))

    early = await call(method="POST", body=bytes(15 << 20))

    assert (early.status, early.refusal, early.body) == (413, None, b"too much")
    assert (await call("/next")).body == b"/next"


async def test_concurrent_calls_each_get_their_own_answer(guarding):
    call = await guarding(service := Raw())
    paths = [f"/{n}?q=%2f" for n in range(40)]

    for _ in range(3):
        assert [reply.body.decode() for reply in await asyncio.gather(*map(call, paths))] == paths
    assert len(service.writers) < len(service.heads) == 120


async def test_a_name_is_tried_at_each_of_its_addresses(guarding, monkeypatch):
    real = socket.getaddrinfo

    def resolver(host, *rest, **options):
        hosts = ("127.0.0.2", "127.0.0.1") if host == "agent.invalid" else (host,)
        return [found for each in hosts for found in real(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    call = await guarding(service := Raw(), "http://agent.invalid")

    assert (await call()).body == b"/a"
    assert b"Host: agent.invalid:%d\r\n" % service.port in service.heads[0]


async def test_tls(guarding, tls):
    service = Raw(OK + b"\r\n" + bytes(1 << 20), CLOSE, tls=tls)
    call = await guarding(service, "https://localhost", network={"ca_file": str(tls.ca_file)})

    assert [len((await call(path)).body) for path in ("/a", "/b", "/c")] == [1 << 20, 2, 2]


@pytest.mark.parametrize("fault", ["another authority", "another name", "no TLS"])
async def test_nothing_is_sent_where_tls_does_not_verify(guarding, tls, tmp_path, fault):
    theirs = Tls(tmp_path, [x509.DNSName("other.example" if fault == "another name" else "localhost")])
    service = Raw(tls=None if fault == "no TLS" else theirs)
    network = {"ca_file": str((theirs if fault == "another name" else tls).ca_file)}
    call = await guarding(service, "https://localhost", network=network, limits={"connect": "1s"})

    refused = await call()

    assert (refused.refusal, service.heads) == ("AGENT_UNREACHABLE", [])
    assert fault == "no TLS" or "certificate" in refused.error["message"]
