"""aiohttp's responses, made to write an agent's headers as they came."""

from aiohttp.http_writer import StreamWriter

from a2a_proxy.server import web
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Reply


class VerbatimStream(web.StreamResponse):
    """aiohttp would add a `Content-Type` where there is none, and drop the bytes that are not UTF-8."""

    async def _prepare_headers(self) -> None:
        is_typed = "Content-Type" in self.headers
        await super()._prepare_headers()
        if not is_typed:
            self.headers.popall("Content-Type", None)

    async def _write_headers(self) -> None:
        writer, request = self._payload_writer, self._req
        if is_unicode("".join(self.headers.values())):
            await super()._write_headers()
            return
        assert isinstance(writer, StreamWriter) and request is not None
        status = f"HTTP/{request.version.major}.{request.version.minor} {self.status} {self.reason}"
        await writer.write_headers(status, self.headers)  # This refuses control characters.
        lines = [status, *map(": ".join, self.headers.items()), "\r\n"]
        writer._headers_buf = "\r\n".join(lines).encode(errors="surrogateescape")
        writer.send_headers()


class VerbatimResponse(VerbatimStream, web.Response):
    pass


def whole(reply: Reply) -> web.Response:
    _add_own_headers(reply)
    is_usual = "Content-Type" in reply.headers and "".join(reply.headers.values()).isascii()
    return (web.Response if is_usual else VerbatimResponse)(
        body=reply.body or None, status=reply.status, reason=reply.phrase, headers=reply.headers
    )


def head_of(reply: Reply) -> web.StreamResponse:
    """Returns a response whose body is yet to be written."""
    _add_own_headers(reply)
    return VerbatimStream(status=reply.status, reason=reply.phrase, headers=reply.headers)


def _add_own_headers(reply: Reply) -> None:
    reply.headers.extend(reply.trust)
    reply.headers.setdefault("Server", "a2a-trust-proxy")  # aiohttp would otherwise give its version.
