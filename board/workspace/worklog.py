"""A thread as an append-only Markdown file."""

import heapq
import os
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from tallyboard.board.render.terminal import safe
from tallyboard.board.user_state import files
from tallyboard.board.workspace import destination
from tallyboard.kernel import Refusal, disk

# What would part the fields, or have a renderer take HTML or fetch an image. The rest stays, for grep.
_HARMLESS = {"|": "/", "<": "&lt;", "![": "!\\["}
_HEADING = b"\n## "
_MARK = "<!-- tallyboard "
# A person's notes take entries without harm. Source and data do not.
_PROSE = (".md", ".markdown", ".txt", ".log")


def _inline(text: str) -> str:
    line = safe(" ".join(text.split()))
    for markup, harmless in _HARMLESS.items():
        line = line.replace(markup, harmless)
    return line


def entry(message: dict[str, Any], thread_subject: str) -> str:
    """The body is indented as code, so no line of it can be a heading, to grep or to a renderer."""
    moment = datetime.fromtimestamp(message["at"] / 1000).strftime("%Y-%m-%d %H:%M")
    facts = [f"{message['id']} to {', '.join(message['to']) or 'nobody'}"]
    facts += [f"cc {', '.join(message['cc'])}"] if "cc" in message else []
    for name in ("reply_to", "charter", "turns", "off_topic"):
        facts += [f"{name.replace('_', ' ')}: {message[name]}"] if name in message else []
    facts += ["needs acknowledging"] if message.get("need_ack") else []
    body = "\n".join("    " + safe(line, keep="\t") for line in message["body"].splitlines())
    subject = _inline(message.get("subject") or thread_subject)
    return f"## {moment} | {message['from']} | {subject}\n\n{_inline('; '.join(facts))}\n\n{body}\n"


def _seq(message: dict[str, Any]) -> int:
    return int(message["id"][1:])


def missing(thread: Sequence[dict[str, Any]], written: Collection[int]) -> list[dict[str, Any]]:
    """What comes after the messages that are `written`, without asides.

    Each board's messages keep their order, and two boards' are merged by time. The opener's win a tie, so
    both boards get the same order.
    """
    sides = []
    for is_from_peer in dict.fromkeys("arrived_at" in one for one in thread):
        side = [one for one in thread if ("arrived_at" in one) == is_from_peer and not one.get("aside")]
        last = max((seq for seq in map(_seq, side) if seq in written), default=0)
        sides.append([one for one in side if _seq(one) > last])
    return [*heapq.merge(*sides, key=lambda one: one["at"])]


class Worklog:
    """Each entry ends with a comment that names its message, so the file itself says where to resume."""

    def __init__(self, path: Path, thread: str, board: str, location: str = "", force: bool = False) -> None:
        self._path, self._location, self._force = path, location, force
        self._mark = f"{_MARK}{board[:8]} {thread} m"
        self._written: set[int] = set()
        # The start of the next entry, if a write was cut short.
        self._unfinished = b""

    def __enter__(self) -> Self:
        if self._path.exists() and not self._path.is_file():
            raise Refusal("invalid", f"{self._path} is not a regular file. Leave out --out to print the log.")
        self._check(destination.checked(self._path, self._location))
        self._file = self._path.open("a+b")
        try:
            files.lock(self._file, timeout_s=0)
        except BlockingIOError:
            self._file.close()
            raise Refusal(
                "busy", f"Another worklog is writing to {self._path}. Stop it, or use another file."
            ) from None
        self._find_end()
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def written(self) -> set[int]:
        """Of the file that has the name now: a synced folder may have put an older copy in its place."""
        if not self._path.exists() or not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
            self.__exit__()
            self.__enter__()
        return self._written

    def append(self, message: dict[str, Any], thread_subject: str) -> None:
        seq = _seq(message)
        text = f"\n{entry(message, thread_subject)}\n{self._mark}{seq} -->\n".encode()
        done = len(self._unfinished) if text.startswith(self._unfinished) else 0
        self._file.write(text[done:])
        self._file.flush()
        disk.sync(self._file.fileno())
        self._written.add(seq)
        self._unfinished = b""

    def _check(self, path: Path) -> None:
        if not path.exists():
            return
        with path.open("rb") as file:
            if any(line.startswith(_MARK.encode()) for line in file):
                return
        if path.stat().st_nlink > 1:
            raise Refusal(
                "invalid", f"{path} is a hard link, so another file would change too. Choose another --out."
            )
        is_begun = _HEADING.startswith(destination.start(path)[: len(_HEADING)])
        if not is_begun and path.suffix.lower() not in _PROSE:
            destination.require_force(path, self._force, "a worklog, or a Markdown or text file")

    def _find_end(self) -> None:
        self._file.seek(0)
        mark = re.compile(re.escape(self._mark.encode()) + rb"([0-9]+) -->\r?\n")
        self._written, rest = set(), bytearray()
        for line in self._file:
            rest += line
            if match := mark.fullmatch(line):
                self._written.add(int(match[1]))
                rest.clear()
        # A person's own notes, or another thread's entries, may stand before it.
        self._unfinished = bytes(rest[max(0, rest.rfind(_HEADING)) :])
