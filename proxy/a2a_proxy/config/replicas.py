"""An agent's `url`: one URL, a list of its replicas' URLs, or a DNS name whose addresses are its replicas."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from a2a_proxy.config import parse
from a2a_proxy.config.kinds import NO_VALUE
from a2a_proxy.config.values import Address

DNS = "dns+"
MAX_REPLICAS = 256

_DNS_FORM = "dns+http://NAME:PORT or dns+https://NAME:PORT"


def replica_name(url: str, address: str = "") -> str:
    """Names a replica by where it is, so that the name survives a change of order, spelling or scheme."""
    parts = urlsplit(url)
    host = address or (parts.hostname or "").removesuffix(".")
    return f"{Address(host, parts.port or (443 if parts.scheme == 'https' else 80))}{parts.path.rstrip('/')}"


def _read(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, list | tuple):
        return _listed(value)
    text = _text(value)
    if text.count("://") > 1 and "," in text:
        raise ValueError("write several URLs as a list in brackets, as in [http://a:9000, http://b:9000]")
    return _by_dns(text) if _is_dns(text) else parse.base_url(text)


def _text(value: Any) -> str:
    if value is None or value == "":
        raise ValueError(NO_VALUE)
    if isinstance(value, dict | list):
        raise ValueError(f"expected a URL, not a {'list' if isinstance(value, list) else 'mapping'}")
    return str(value)


def _is_dns(text: str) -> bool:
    return text.lower().startswith((DNS, "dns:"))


def _by_dns(text: str) -> str:
    if not text.lower().startswith((f"{DNS}http://", f"{DNS}https://")):
        raise ValueError(f"expected {_DNS_FORM}")
    url = parse.base_url(text[len(DNS) :])
    if not urlsplit(url).port:
        raise ValueError(f"needs the port on which the replicas themselves listen, as in {_DNS_FORM}")
    return DNS + url


def _listed(values: list[Any] | tuple[Any, ...]) -> tuple[str, ...]:
    if not 0 < len(values) <= MAX_REPLICAS:
        raise ValueError(
            f"the list has {len(values)} URLs; give it one for each replica, 1 to {MAX_REPLICAS}"
        )
    urls: dict[str, str] = {}
    for number, value in enumerate(values, 1):
        try:
            if _is_dns(text := _text(value)):
                raise ValueError("a dns+ URL stands alone; write it with no list, or list only plain URLs")
            url = parse.base_url(text)
            if (name := replica_name(url)) in urls:
                raise ValueError(f"it is the same replica as entry {list(urls).index(name) + 1}; remove one")
        except ValueError as error:
            raise ValueError(f"entry {number}: {error}") from None
        urls[name] = url
    return tuple(urls.values())


AgentUrls = Annotated[
    str | tuple[str, ...],
    GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(_read),
        lambda *_: {
            "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}, "minItems": 1}]
        },
    ),
]
