"""Loads a config file: parses the YAML, validates each key, and checks the keys against each other."""

import os
from dataclasses import dataclass
from pathlib import Path

from a2a_proxy.config.conflicts import conflicts
from a2a_proxy.config.document import Document, read
from a2a_proxy.config.errors import ConfigError
from a2a_proxy.config.files import Folder
from a2a_proxy.config.models import Config
from a2a_proxy.config.validation import validate

__all__ = ["ConfigError", "Loaded", "load"]


@dataclass(frozen=True)
class Loaded:
    config: Config
    path: Path
    files: tuple[Path, ...]  # the config and every file that it names
    document: Document

    def line(self, *keys: str | int) -> int | None:
        """Returns the line of a key, or None if it is not in the file."""
        return self.document.line(*keys)


def load(path: Path) -> Loaded:
    """Raises ConfigError. The registry file is only checked to exist."""
    document = read(path, os.environ)
    path = path.absolute()
    folder = Folder(path.parent)
    config = validate(Config, document, folder)
    if faults := list(conflicts(config)):
        raise document.error(faults)
    return Loaded(config, path, tuple(dict.fromkeys([path, *folder.named])), document)
