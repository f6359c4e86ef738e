"""Text that JSON or a header brought, and that not every place can hold."""

from urllib.parse import quote

_PLAIN = "".join(map(chr, range(0x20, 0x7F))).replace("%", "")


def is_unicode(text: str) -> bool:
    """False for a lone surrogate, which is also how bytes that are not UTF-8 arrive."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def header_text(text: str) -> str:
    """Percent-encodes `%`, what is not printable ASCII, and spaces at the ends, which HTTP would strip."""
    encoded = quote(text, safe=_PLAIN, errors="surrogatepass")
    return encoded if encoded == encoded.strip() else encoded.replace(" ", "%20")
