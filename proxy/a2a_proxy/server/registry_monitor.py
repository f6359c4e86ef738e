"""Logs when a registry goes down or recovers, which cached records may hide from callers."""

import logging
import os

from a2a_proxy.server.registry_reader import RegistryReader
from a2a_proxy.server.state import ServerState
from a2a_proxy.telemetry import logs


class RegistryMonitor:
    def __init__(self, state: ServerState, reader: RegistryReader) -> None:
        self._state, self._reader = state, reader
        self._is_up: dict[str, bool] = {}  # by the kind of each registry that the config has

    def start(self) -> None:
        """Reports each registry as up.

        The file has just been read, and an HTTP registry counts as up until it fails.
        """
        settings = self._state.runtime.config.registry
        self._report("file", bool(settings.file), None)
        self._report("http", bool(settings.url), None)

    async def check(self) -> None:
        runtime = self._state.runtime
        self._report("file", bool(runtime.config.registry.file), self._file_failure())
        http = runtime.registry.http
        self._report("http", bool(http), await http.watch() if http else None)

    def _file_failure(self) -> str | None:
        """Says why the registry file cannot be loaded, or returns None.

        A file that cannot be opened fails a reload before the reader gets to it.
        """
        path, failed = self._state.runtime.config.registry.file, self._state.failed_reload
        if path and failed and (self._reader.has_failed or not os.access(path, os.R_OK)):
            return f"{failed.detail} (the records that were last read stay)"
        return None

    def _report(self, kind: str, is_configured: bool, failure: str | None) -> None:
        gauge = self._state.runtime.services.metrics.registry_up
        if not is_configured:
            if self._is_up.pop(kind, None) is not None:
                gauge.remove(kind)
            return
        was_up, self._is_up[kind] = self._is_up.get(kind, True), not failure
        gauge.labels(kind).set(not failure)
        if failure and was_up:
            logs.log(logging.ERROR, "registry down", kind=kind, detail=failure)
        elif not (failure or was_up):
            logs.log(logging.INFO, "registry up", kind=kind)
