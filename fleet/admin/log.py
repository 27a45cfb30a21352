"""The log of long-running processes: one JSON object a line, bounded, with no tokens and no agents' text.

Nothing is scrubbed out of it. Only what comes from the code gets in: our own message templates, the names
of operations and policies, numbers, and of an exception its type and frames, never its message.
"""

import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import orjson

from tallyboard.board.protocol.operation import OPERATIONS
from tallyboard.board.user_state import files, folders, state_files
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import Place, locate
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.registry import load_rules

# There are two files: this one, and the one before it.
FILE_BYTES = limits.MIB
# A fault that recurs is written once in this time, so that it does not push out all else.
_QUIET_S = 60
_FRAMES = 24
_CAUSES = 4
_WITHHELD = "[withheld]"
_OUR_CODE = tuple(
    f"{Path(__file__).parents[2] / layer}{os.sep}" for layer in ("kernel", "board", "fleet", "transports")
)


def path() -> Path:
    return folders.state() / "log.jsonl"


def _previous() -> Path:
    return path().with_suffix(".1.jsonl")


def board_key(location: str | None, place: Place) -> str | None:
    """Stands for the board in the log, since a URL can hold a password."""
    try:
        return state_files.key(locate(location, place))
    except Refusal:
        return None


def _append(entry: dict[str, Any]) -> None:
    """Never fails or waits: the log matters less than the work."""
    with suppress(Exception), open(path(), "ab", buffering=0, opener=files.owner_only) as file:
        file.write(orjson.dumps(entry) + b"\n")
        if file.tell() > FILE_BYTES:
            files.lock(file, timeout_s=0)
            # Another process may just have moved it.
            if os.path.samestat(os.fstat(file.fileno()), path().stat()):
                path().replace(_previous())


def _echo(entry: dict[str, Any]) -> None:
    # Not the board's key: logs that are shipped elsewhere should hold nothing made from a password.
    shown = {name: value for name, value in entry.items() if name != "board" and value is not None}
    with suppress(OSError, ValueError):
        sys.stderr.write(orjson.dumps(shown).decode() + "\n")
        sys.stderr.flush()


def echo_request(fields: dict[str, Any]) -> None:
    """Not in the file, where requests would push out the faults."""
    own = {"at": system_clock(), "level": "info", "process": "serve", "pid": os.getpid()}
    _echo(own | {"message": "request"} | fields)


def _site(filename: str, line: int | None) -> str:
    return f"{'/'.join(Path(filename).parts[-2:])}:{line}"


def _kind(error: BaseException) -> str:
    code = error.code if isinstance(error, Refusal) else getattr(error, "sqlite_errorname", None)
    if isinstance(error, OSError) and isinstance(error.errno, int):
        code = os.strerror(error.errno)
    return type(error).__name__ + (f" ({code})" if code else "")


def described(error: BaseException | None) -> list[dict[str, Any]]:
    """An exception and its causes, without their messages."""
    found: list[dict[str, Any]] = []
    while error is not None and len(found) < _CAUSES:
        frames = [
            f"{_site(frame.f_code.co_filename, line)} {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        found.append({"type": _kind(error), "frames": frames[-_FRAMES:]})
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = inner or error.__cause__ or error.__context__
    return found


def _is_ours(record: logging.LogRecord) -> bool:
    """Our templates are literals, as a test checks. Libraries and plug-ins format requests into theirs."""
    return record.name == "tallyboard" and record.pathname.startswith(_OUR_CODE)


def _shown(value: object) -> object:
    if isinstance(value, BaseException):
        return _kind(value)
    if isinstance(value, str):
        names = {operation.name for operation in load_rules(catalog()).extensions(OPERATIONS)}
        if value in names | {policy.name for policy in catalog().required} | {*catalog().optional}:
            return value
    return value if isinstance(value, int | float) else _WITHHELD


def _message(record: logging.LogRecord) -> str:
    if not _is_ours(record):
        return _WITHHELD
    with suppress(Exception):
        return str(record.msg % tuple(map(_shown, record.args or ())))
    return str(record.msg)


class _Handler(logging.Handler):
    def __init__(self, process: str, board: str | None, echo: bool) -> None:
        super().__init__(logging.WARNING)
        self._echo = echo
        self._own = {"process": process, "pid": os.getpid(), "board": board}
        # For each fault: when it was last written, and how often it has come since.
        self._seen: dict[tuple[str, ...], tuple[float, int]] = {}

    def write(self, level: str, message: str, **more: Any) -> None:
        entry = {"at": system_clock(), "level": level, **self._own, "message": message}
        entry |= {name: value for name, value in more.items() if value}
        _append(entry)
        if self._echo:
            _echo(entry)

    def emit(self, record: logging.LogRecord) -> None:
        errors = described(record.exc_info[1] if record.exc_info else None)
        site, message, now = _site(record.pathname, record.lineno), _message(record), time.monotonic()
        fault = (site, message, *(error["type"] for error in errors))
        written, repeats = self._seen.get(fault, (now - 2 * _QUIET_S, 0))
        if now - written < _QUIET_S:
            self._seen[fault] = (written, repeats + 1)
            return
        if len(self._seen) > limits.ITEMS_PER_CALL:
            self._seen.clear()
        self._seen[fault] = (now, 0)
        self.write(record.levelname.lower(), message, where=site, errors=errors, repeats=repeats)


@contextmanager
def _nothing_else_on_stderr() -> Iterator[None]:
    """Python's own reports have exceptions' messages. They go through the log instead."""

    def uncaught(report: Any) -> None:
        logging.getLogger("tallyboard").error("an error was not caught", exc_info=report.exc_value)

    root = logging.getLogger()
    plain = [handler for handler in root.handlers if type(handler) is logging.StreamHandler]
    hooks = threading.excepthook, sys.unraisablehook
    threading.excepthook = sys.unraisablehook = uncaught
    logging.captureWarnings(True)
    for handler in plain:
        root.removeHandler(handler)
    try:
        yield
    finally:
        threading.excepthook, sys.unraisablehook = hooks
        logging.captureWarnings(False)
        for handler in plain:
            root.addHandler(handler)


@contextmanager
def recording(process: str, location: str | None, place: Place, echo: bool = False) -> Iterator[None]:
    """Logs the start, every warning and error while the block lasts, and how it ends.

    With `echo`, the same entries are all that goes to standard error.
    """
    handler = _Handler(process, board_key(location, place), echo)
    handler.write("info", "started")
    logging.getLogger().addHandler(handler)
    try:
        with _nothing_else_on_stderr() if echo else nullcontext():
            yield
    except Exception as error:
        handler.write("error", "stopped by an error", errors=described(error))
        if echo and not isinstance(error, Refusal):
            raise SystemExit(1) from None
        raise
    except BaseException:
        handler.write("info", "interrupted")
        raise
    else:
        handler.write("info", "stopped")
    finally:
        logging.getLogger().removeHandler(handler)


class Reader:
    """Each call of `new` gives what was written since the last, also where the files have turned over."""

    def __init__(self, board: str | None) -> None:
        self._board = board
        # By each file's first line, which tells it from any other even if its inode is used again.
        self._read: dict[bytes, int] = {}

    def new(self) -> list[dict[str, Any]]:
        entries, read = [], {}
        for file in (_previous(), path()):
            with suppress(FileNotFoundError), file.open("rb") as stream:
                first = stream.readline()
                start = stream.seek(self._read.get(first, 0))
                whole, newline, _ = stream.read().rpartition(b"\n")
                read[first] = start + len(whole + newline)
                entries += [entry for line in whole.split(b"\n") if (entry := _entry(line))]
        self._read = dict([*(self._read | read).items()][-4:])
        return [entry for entry in entries if self._board in (None, entry.get("board"))]


def _entry(line: bytes) -> dict[str, Any] | None:
    """A full disk can leave half a line."""
    with suppress(orjson.JSONDecodeError):
        entry = orjson.loads(line)
        if isinstance(entry, dict) and entry.keys() >= {"at", "level", "process", "pid", "message"}:
            return entry
    return None
