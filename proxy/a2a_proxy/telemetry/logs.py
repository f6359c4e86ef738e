"""Logs one line for each event to standard error, from a thread, so a blocked pipe never stalls a call."""

import json
import logging
import sys
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson

MAX_QUEUED = 50_000
FLUSH_SECONDS = 0.05

Line = tuple[float, int, str, dict[str, Any]]  # time, level, event and fields

logger = logging.getLogger("a2a_proxy")


def log(level: int, event: str, /, **fields: Any) -> None:
    emit(level, event, fields)


def emit(level: int, event: str, fields: dict[str, Any]) -> None:
    if not logger.isEnabledFor(level):
        return
    if Writer.installed:  # a LogRecord costs more than the line
        Writer.installed.add((time.time(), level, event, fields))
    else:
        record = logging.LogRecord(logger.name, level, "", 0, event, None, None)
        record.fields = fields
        logger.handle(record)


def where(error: BaseException) -> str:
    """An error's type and place. Its text is left out, since it may quote a body or a secret."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    return type(error).__name__ + "".join(f" < {frame.name}:{frame.lineno}" for frame in reversed(frames))


class Writer(logging.Handler):
    installed: "Writer | None" = None
    dropped = 0

    def __init__(self) -> None:
        super().__init__()
        self.as_json = True
        self._queue: deque[Line] = deque()
        self._writing = threading.Lock()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def handle(self, record: logging.LogRecord) -> bool:
        self.add((record.created, record.levelno, "library", _of_library(record)))
        return True

    def add(self, line: Line) -> None:
        if len(self._queue) < MAX_QUEUED:
            self._queue.append(line)
        else:
            Writer.dropped += 1

    def flush(self) -> None:
        if not self._writing.acquire(timeout=1):
            return
        try:
            line = _json if self.as_json else _text
            if lines := [line(*self._queue.popleft()) for _ in range(len(self._queue))]:
                sys.stderr.buffer.write(b"".join(lines))
                sys.stderr.buffer.flush()
        except OSError:
            Writer.dropped += len(lines)
        finally:
            self._writing.release()

    def _run(self) -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            self.flush()


def install() -> None:
    """Takes over the process's logging, libraries' warnings included."""
    Writer.installed = Writer()
    logging.basicConfig(handlers=[Writer.installed], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def configure(level: str, style: str) -> None:
    logger.setLevel(level.upper())
    if Writer.installed:
        Writer.installed.as_json = style == "json" or (style == "auto" and not sys.stderr.isatty())


def _of_library(record: logging.LogRecord) -> dict[str, Any]:
    """Without the message's arguments, which may be a caller's bytes."""
    error = record.exc_info[1] if record.exc_info else None
    is_warning = record.name == "py.warnings" and isinstance(record.args, tuple) and record.args
    message = str(record.getMessage() if is_warning else record.msg).partition("\n")[0]
    return {"logger": record.name, "message": message} | ({"error": where(error)} if error else {})


@cache
def _name_of(level: int) -> str:
    return logging.getLevelName(level).lower()


def _json(at: float, level: int, event: str, fields: dict[str, Any]) -> bytes:
    line = {"time": datetime.fromtimestamp(at, UTC), "level": _name_of(level), "event": event, **fields}
    try:
        return orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
    except TypeError:  # a lone surrogate
        return json.dumps(line, default=str).encode() + b"\n"


def _text(at: float, level: int, event: str, fields: dict[str, Any]) -> bytes:
    clock = time.strftime("%H:%M:%S", time.localtime(at))
    pairs = "".join(f" {name}={_word(value)}" for name, value in fields.items())
    return f"{clock} {logging.getLevelName(level):7} {event}{pairs}\n".encode()


def _word(value: object) -> str:
    text = ",".join(value) if isinstance(value, tuple) else str(value)
    return text if text.isprintable() and text and not set(text) & set(' "=') else json.dumps(text)
