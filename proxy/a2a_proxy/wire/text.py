"""Makes text from JSON or a header safe for places that cannot hold every character."""

from urllib.parse import quote

_PLAIN = "".join(map(chr, range(0x20, 0x7F))).replace("%", "")
_JOINERS = "\u200c\u200d\u00a0\t"  # These are not printable to Python, and are part of ordinary writing.


def is_unicode(text: str) -> bool:
    """Returns False for a lone surrogate, which is also how bytes that are not UTF-8 arrive."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def header_text(text: str) -> str:
    """Percent-encodes `%`, what is not printable ASCII, and spaces at the ends, which HTTP would strip."""
    encoded = quote(text, safe=_PLAIN, errors="surrogatepass")
    return encoded if encoded == encoded.strip() else encoded.replace(" ", "%20")


def escaped(text: str) -> str:
    """Spells out each character that could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in _JOINERS else ascii(each)[1:-1] for each in text)
