"""The `archive` section."""

from typing import Annotated, Literal

from a2a_proxy.config.kinds import ArchiveUrl, KeyFile, Many, Period, Section, Size, key, one_of
from a2a_proxy.crypto.keys import Key

Recorded = Annotated[Literal["hashes", "bodies"], one_of("hashes", "bodies")]


class ArchiveSettings(Section):
    url: ArchiveUrl = key("`file:///FOLDER`, or `s3://BUCKET/PREFIX` with the `s3` extra.")
    interval: Period = key("How long receipts and bodies are gathered before they are written.", "5s")
    retention: Period | None = key("How long bodies are kept. Default: for ever, like receipts.", None)
    key_file: KeyFile | None = key("Encrypts bodies. `a2a-proxy keygen` makes one.", None)
    other_key_files: Many[KeyFile] = key("Earlier keys, which only decrypt.", [])
    buffer: Size = key("The most memory for bodies that wait for the archive.", "128MiB")

    @property
    def encryption_key(self) -> Key | None:
        return Key.parse(self.key_file.text) if self.key_file else None

    @property
    def decryption_keys(self) -> list[Key]:
        return [Key.parse(file.text) for file in (self.key_file, *self.other_key_files) if file]

    @property
    def location(self) -> tuple[object, ...]:
        """Returns the settings that say where the archive is, which only a restart can change."""
        return (self.url,)
