"""Prepares a message's part for display, or a whole body if it has no parts."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from a2a_proxy.receipts.conversation.model import ShownPart
from a2a_proxy.wire import content, exact_json
from a2a_proxy.wire.text import is_unicode

MAX_TEXT = 1_000_000
MAX_NAME = 2000
FINGERPRINT = 16

_TO_STANDARD = str.maketrans("-_", "+/", "=")


def of_part(part: content.Part) -> ShownPart:
    if part.kind != "file":
        return of_text(part.value) if part.kind == "text" else of_data(part.value)
    file = content.file_summary(part.value)
    name, media_type, url = (whole(file[each][:MAX_NAME]) for each in ("name", "media_type", "url"))
    # The name and the type are no part of the fingerprint, since some forms of A2A 0.3 lose them.
    mark = _fingerprint("file", [file["url"]] if url else _standard(part.value["bytes"]))
    return ShownPart("file", "", 0, name, media_type, url, None if url else file["size"], mark)


def of_text(text: str) -> ShownPart:
    shown, cut = whole(text[:MAX_TEXT]), max(0, len(text) - MAX_TEXT)
    return ShownPart("text", shown, cut, fingerprint=_fingerprint("text", [text]))


def of_data(value: Any) -> ShownPart:
    text = exact_json.write(value).decode()
    shown, cut = text[:MAX_TEXT], max(0, len(text) - MAX_TEXT)
    return ShownPart("data", shown, cut, fingerprint=_fingerprint("data", _canonical(value)))


def of_bytes(data: bytes, is_binary: bool = False) -> list[ShownPart]:
    """Returns a body as text if it is UTF-8, and else as a file with no name."""
    start = data[: MAX_TEXT + 4]
    try:
        text = start.decode()
    except UnicodeDecodeError as error:
        text, is_binary = start[: error.start].decode(), is_binary or error.start < min(len(data), MAX_TEXT)
    if is_binary:
        return [ShownPart("file", size=len(data))]
    shown = text[:MAX_TEXT]
    return [ShownPart("text", shown, len(data) - len(shown.encode()))] if data else []


def whole(text: str) -> str:
    """Spells out lone surrogates, which JSON can hold and UTF-8 cannot."""
    return text if is_unicode(text) else text.encode(errors="backslashreplace").decode()


def _canonical(value: Any) -> Iterator[str]:
    """Protobuf reorders an object and makes each number a double, so this does the same."""
    if isinstance(value, dict):
        yield f"{{{len(value)},"
        for key in sorted(value):
            yield from _canonical(key)
            yield from _canonical(value[key])
    elif isinstance(value, list):
        yield f"[{len(value)},"
        for item in value:
            yield from _canonical(item)
    elif isinstance(value, str):
        yield from (f'"{len(value)},', value)
    else:
        yield f"{value if value is None or isinstance(value, bool) else float(value)},"


def _standard(base64: str) -> Iterator[str]:
    return (piece.translate(_TO_STANDARD) for piece in _sliced(base64))


def _sliced(text: str) -> Iterator[str]:
    return (text[start : start + MAX_TEXT] for start in range(0, len(text), MAX_TEXT))


def _fingerprint(kind: str, texts: Iterable[str]) -> bytes:
    hasher = blake2b(digest_size=FINGERPRINT, person=kind.encode())
    for text in texts:
        for piece in _sliced(text):
            hasher.update(piece.encode(errors="surrogatepass"))
    return hasher.digest()
