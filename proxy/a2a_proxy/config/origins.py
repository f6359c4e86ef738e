"""Normalizes a web origin from the form that people write to the form that browsers send."""

from yarl import URL

ANY = "*"


def origin(text: str) -> str:
    """Raises ValueError with the cause."""
    text = text.strip()
    if text == ANY:
        return text
    if text.lower() == "null":
        raise ValueError("any site can make a page whose origin is null; write '*' to allow every page")
    if "*" in text:
        raise ValueError("a * must stand alone; list each origin, such as https://app.example")
    try:
        url = URL(text)
        host = url.host_port_subcomponent
    except (ValueError, IndexError):
        host = None
    if not (host and url.scheme) or " " in text or not text.isprintable():
        raise ValueError("expected a scheme and a host, such as https://app.example or http://localhost:3000")
    written = f"{url.scheme}://{host}"
    if url.raw_path not in ("", "/") or url.query_string or url.fragment or "@" in url.raw_authority:
        raise ValueError(f"an origin is only a scheme, a host and a port; write {written}")
    return written
