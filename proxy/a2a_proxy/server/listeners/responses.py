"""aiohttp's responses, made to write an agent's headers as they came."""

from aiohttp.helpers import rfc822_formatted_time
from aiohttp.http_writer import HttpVersion11, StreamWriter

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


class UsualResponse(web.StreamResponse):
    """Answers a POST on HTTP/1.1 with a 200, a body and ASCII headers. It skips aiohttp's other cases."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reason=reply.phrase)
        self._reply = reply

    async def prepare(self, request: web.BaseRequest) -> None:
        headers, body = self._reply.headers, self._reply.body
        headers["Content-Length"] = str(len(body))
        if "Date" not in headers:
            headers["Date"] = rfc822_formatted_time()
        self._keep_alive = self._keep_alive is None and request.keep_alive
        if not self._keep_alive:
            headers["Connection"] = "close"
        await request.writer.write_headers(f"HTTP/1.1 200 {self._reason}", headers)
        await request.writer.write_eof(body)

    async def write_eof(self, data: bytes = b"") -> None:
        pass


def whole(request: web.BaseRequest, reply: Reply) -> web.StreamResponse:
    _add_own_headers(reply)
    has_usual_form = reply.status == 200 and request.method == "POST" and request.version == HttpVersion11
    if has_usual_form and reply.body and "".join(reply.headers.values()).isascii():
        return UsualResponse(reply)
    return VerbatimResponse(
        body=reply.body or None, status=reply.status, reason=reply.phrase, headers=reply.headers
    )


def head_of(reply: Reply) -> web.StreamResponse:
    """Returns a response whose body is yet to be written."""
    _add_own_headers(reply)
    return VerbatimStream(status=reply.status, reason=reply.phrase, headers=reply.headers)


def _add_own_headers(reply: Reply) -> None:
    reply.headers.extend(reply.trust)
    reply.headers.setdefault("Server", "a2a-trust-proxy")  # aiohttp would otherwise give its version.
