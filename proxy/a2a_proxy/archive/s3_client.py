"""Sets up obstore's S3 client, which reads the AWS_ variables and finds a workload identity by itself."""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from obstore.store import S3Store
from yarl import URL

from a2a_proxy.config import parse
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.egress import Egress
from a2a_proxy.config.files import S3_URL, Folder, read_secret
from a2a_proxy.config.network import Network
from a2a_proxy.crypto import pem

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig, S3Credential

T = TypeVar("T")

REQUEST_TIMEOUT = timedelta(seconds=30)
RETRIES: "RetryConfig" = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}

# A node serves its workloads' credentials on these addresses, which no egress proxy can reach.
_ON_THIS_NODE = "169.254.0.0/16", "fd00:ec2::/32"


def configured(settings: ArchiveSettings, network: Network) -> S3Store:
    """Raises ValueError for a variable that is malformed."""
    bucket, _, prefix = settings.url.removeprefix(S3_URL).partition("/")
    region = settings.region or _variable(parse.name, "AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
    endpoint = settings.endpoint or _variable(
        parse.base_url, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
    )
    config: dict[str, Any] = {
        "region": region,
        "aws_endpoint_url_s3": endpoint,  # No variable takes precedence over this one.
        "access_key_id": _variable(_word, "AWS_ACCESS_KEY_ID"),
        "secret_access_key": _variable(_word, "AWS_SECRET_ACCESS_KEY"),
        "session_token": _variable(_word, "AWS_SESSION_TOKEN"),
        "checksum_algorithm": "SHA256",  # Under Object Lock, a write must have a checksum.
        "disable_bulk_delete": True,  # Some servers lack it, and objects are deleted one by one anyway.
    }
    server = URL(endpoint or f"https://s3.{region}.amazonaws.com")
    if not endpoint:  # The client would take a variable that is empty for a URL.
        config |= {"aws_endpoint_url_s3": str(server), "virtual_hosted_style_request": "false"}
    token_service = URL(
        _variable(parse.base_url, "AWS_ENDPOINT_URL_STS") or f"https://sts.{region}.amazonaws.com"
    )
    options = _egress_options(network.egress, server, token_service)
    options["allow_http"] = server.scheme == "http"
    options["timeout"] = REQUEST_TIMEOUT
    if ca_files := list(filter(None, (network.ca_file, _variable(Folder().authorities, "AWS_CA_BUNDLE")))):
        options["root_certificate"] = b"\n".join(pem.for_grpc(file.read_bytes()) for file in ca_files)
    files = settings.access_key_files
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options=options,
        retry_config=RETRIES,
        credential_provider=partial(_access_key, *files) if files else None,
        **{name: value for name, value in config.items() if value},
    )


def _egress_options(egress: Egress, *urls: URL) -> "ClientConfig":
    """Returns the client's proxy options.

    The client follows HTTPS_PROXY unless it is given a proxy, so "none" is one that exempts every host.
    """
    if not (proxy := next(filter(None, map(egress.via, urls)), None)):
        return {"proxy_url": "http://unused.invalid", "proxy_excludes": "*,0.0.0.0/0,::/0"}
    direct = [url.raw_host or "" for url in urls if not egress.via(url)]
    return {
        "proxy_url": proxy.url_with_login,
        "proxy_excludes": ",".join([*direct, *_ON_THIS_NODE]),
    }


def _access_key(id_file: Path, secret_file: Path) -> "S3Credential":
    """Reads the access key from its files.

    The key is given a short life, so that the client asks again and a rotated one needs no restart.
    """
    try:
        key_id, secret = (_word(read_secret(file).text) for file in (id_file, secret_file))
    except ValueError:
        raise OSError("UnreadableAccessKey") from None
    expires_at = datetime.now(UTC) + timedelta(minutes=1)
    return {"access_key_id": key_id, "secret_access_key": secret, "token": None, "expires_at": expires_at}


def _variable(check: Callable[[str], T], *names: str) -> T | None:
    """Returns the first that is set, less the line end that a Kubernetes Secret often has."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            try:
                return check(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return None


def _word(text: str) -> str:
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("expected one line of ASCII text")
    return text
