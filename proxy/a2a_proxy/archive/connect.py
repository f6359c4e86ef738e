"""Opens the archive that a config names."""

from pathlib import Path

from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.files import FILE_URL


def open_bucket(settings: ArchiveSettings) -> Bucket:
    """It makes no request."""
    return FolderBucket(Path(settings.url.removeprefix(FILE_URL)))
