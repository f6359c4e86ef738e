"""The `archive` section."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import model_validator

from a2a_proxy.config.files import S3_URL
from a2a_proxy.config.kinds import (
    ArchiveUrl,
    BaseUrl,
    KeyFile,
    Many,
    Name,
    Period,
    Section,
    Size,
    TokenFile,
    key,
    one_of,
)
from a2a_proxy.crypto.keys import Key

Recorded = Annotated[Literal["hashes", "bodies"], one_of("hashes", "bodies")]


class ArchiveSettings(Section):
    url: ArchiveUrl = key("`file:///FOLDER`, or `s3://BUCKET/PREFIX` with the `s3` extra.")
    interval: Period = key("How long the proxy collects receipts and bodies before it writes them.", "5s")
    retention: Period | None = key(
        "How long bodies are kept. If unset, they are kept forever, as the archive's receipts are.", None
    )
    key_file: KeyFile | None = key("The key that encrypts bodies. Create it with `a2a-proxy keygen`.", None)
    other_key_files: Many[KeyFile] = key("Earlier keys, used only to decrypt.", [])
    buffer: Size = key("The memory limit for bodies that are waiting to be written.", "128MiB")
    endpoint: BaseUrl | None = key("The S3 server. If unset, `AWS_ENDPOINT_URL`, or else AWS.", None)
    region: Name | None = key("The bucket's region. If unset, `AWS_REGION`, or else `us-east-1`.", None)
    access_key_id_file: TokenFile | None = key(
        "A file with the id of an S3 access key. If unset, `AWS_ACCESS_KEY_ID`, or else workload identity.",
        None,
    )
    secret_access_key_file: TokenFile | None = key("A file with the secret of the S3 access key.", None)

    @model_validator(mode="after")
    def _fits_url(self) -> Self:
        for name in ("endpoint", "region", "access_key_id_file", "secret_access_key_file"):
            if getattr(self, name) and not self.url.startswith(S3_URL):
                raise ValueError(f"`{name}` is only for an {S3_URL} `url`")
        if bool(self.access_key_id_file) != bool(self.secret_access_key_file):
            raise ValueError("give both `access_key_id_file` and `secret_access_key_file`, or neither")
        return self

    @property
    def access_key_files(self) -> list[Path]:
        """Returns the files of the S3 access key, which may change while the proxy runs."""
        return [file.path for file in (self.access_key_id_file, self.secret_access_key_file) if file]

    @property
    def encryption_key(self) -> Key | None:
        return Key.parse(self.key_file.text) if self.key_file else None

    @property
    def decryption_keys(self) -> list[Key]:
        return [Key.parse(file.text) for file in (self.key_file, *self.other_key_files) if file]

    @property
    def location(self) -> tuple[object, ...]:
        """Returns the settings that say where the archive is, which only a restart can change."""
        return self.url, self.endpoint, self.region, *self.access_key_files
