"""Opens the archive that a config names."""

from pathlib import Path

from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.files import FILE_URL
from a2a_proxy.config.network import Network


def open_bucket(settings: ArchiveSettings, network: Network) -> Bucket:
    """Opens the archive without making a request. Raises ArchiveError if the `s3` extra is missing."""
    if settings.url.startswith(FILE_URL):
        return FolderBucket(Path(settings.url.removeprefix(FILE_URL)))
    try:
        from a2a_proxy.archive.s3 import S3Bucket
    except ModuleNotFoundError:
        raise ArchiveError(
            f"{settings.url} needs the `s3` extra: pip install 'a2a-trust-proxy[s3]'"
        ) from None
    return S3Bucket(settings, network)
