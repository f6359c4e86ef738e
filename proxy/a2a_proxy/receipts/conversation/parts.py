"""Makes what is shown of a part, or of a body that has none."""

import json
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
    mark = _fingerprint("file", file["url"] or part.value["bytes"].translate(_TO_STANDARD))
    return ShownPart("file", "", 0, name, media_type, url, None if url else file["size"], mark)


def of_text(text: str) -> ShownPart:
    shown, cut = whole(text[:MAX_TEXT]), max(0, len(text) - MAX_TEXT)
    return ShownPart("text", shown, cut, fingerprint=_fingerprint("text", text))


def of_data(value: Any) -> ShownPart:
    """Protobuf reorders an object and makes each number a double, so the fingerprint does the same."""
    text = exact_json.write(value).decode()
    canonical = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
    shown, cut = text[:MAX_TEXT], max(0, len(text) - MAX_TEXT)
    return ShownPart("data", shown, cut, fingerprint=_fingerprint("data", canonical))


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


def _fingerprint(kind: str, text: str) -> bytes:
    hasher = blake2b(digest_size=FINGERPRINT, person=kind.encode())
    for start in range(0, len(text), MAX_TEXT):
        hasher.update(text[start : start + MAX_TEXT].encode(errors="surrogatepass"))
    return hasher.digest()
