"""Reads the files that a config names. Functions here raise ValueError with the cause."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from a2a_proxy.config.values import Secret
from a2a_proxy.crypto.keys import Key

MAX_SECRET = 64 * 1024
REDIS_SCHEMES = ("redis", "rediss", "redis+sentinel", "redis+cluster")

FILE_URL, S3_URL = "file://", "s3://"

_SQLITE = "sqlite:///"
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}(/[^/?#\s]+)*")


@dataclass
class Folder:
    """Where relative paths start. Remembers the files that were named."""

    root: Path = field(default_factory=Path.cwd)
    named: list[Path] = field(default_factory=list)

    def file(self, text: str) -> Path:
        path = self._absolute(text)
        if not os.path.isfile(path):
            # People paste the secret itself where its file's name belongs.
            named = re.search(r"\.[a-z]{2,5}$", text) or (text[0] == "/" and os.path.isdir(path.parent))
            shown = f"there is no file {path}" if named else "there is no such file"
            raise ValueError(f"{shown} (this key takes a path, which starts at {self.root} if relative)")
        self.named.append(path)
        return path

    def token(self, text: str) -> Secret:
        secret = read_secret(self.file(text))
        if not (secret.text.isascii() and secret.text.isprintable()):
            raise ValueError(f"{secret.path} must hold one line of ASCII text")
        return secret

    def key(self, text: str) -> Secret:
        secret = read_secret(self.file(text))
        try:
            Key.parse(secret.text)
        except ValueError as error:
            raise ValueError(f"{secret.path}: {error}") from None
        return secret

    def authorities(self, text: str) -> Path:
        import ssl

        path = self.file(text)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError:
            raise ValueError(f"{path} does not hold readable PEM certificates") from None
        return path

    def store(self, text: str) -> str:
        if text.lower() == f"{_SQLITE}:memory:":
            raise ValueError("the store must be a file, or a restart would forget replays and owners")
        if text.lower().startswith(_SQLITE) and text[len(_SQLITE) :]:
            return f"{_SQLITE}{self._absolute(text[len(_SQLITE) :])}"
        try:
            parts = urlsplit(text)
            if parts.scheme in REDIS_SCHEMES and parts.netloc:
                return parts.scheme + text[len(parts.scheme) :]
        except ValueError:
            pass
        raise ValueError(f"expected sqlite:///FILE, or a URL that starts {'://, '.join(REDIS_SCHEMES)}://")

    def archive(self, text: str) -> str:
        """Parses an archive's URL.

        Unlike a store's URL, a `file:` URL is a standard one, so `file:///var` is the folder `/var`.
        """
        scheme, place = text[: text.find("://") + 3].lower(), text.partition("://")[2]
        if scheme == FILE_URL and place:
            return FILE_URL + os.path.abspath(self._absolute(unquote(place)))
        if scheme == S3_URL and _BUCKET.fullmatch(place := place.rstrip("/")):
            return S3_URL + place
        raise ValueError(
            "expected file:///FOLDER, file://FOLDER for one beside this file, or s3://BUCKET/PREFIX"
        )

    def _absolute(self, text: str) -> Path:
        # Links stay unresolved: Kubernetes updates a mounted file by swapping one.
        return self.root / os.path.expanduser(text)


def read_secret(path: Path) -> Secret:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SECRET + 1)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_SECRET:
        raise ValueError(f"{path} is larger than {MAX_SECRET >> 10}KiB")
    if not text.strip():
        raise ValueError(f"{path} is empty")
    return Secret(path, text.strip())


def check_certificate(cert_file: Path, key_file: Path) -> None:
    import ssl

    try:  # without a password, OpenSSL would ask the terminal for one
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert_file, key_file, password="")
    except OSError:
        raise ValueError(
            f"{cert_file} and {key_file} must be a readable PEM certificate and its unencrypted key"
        ) from None
