"""Keeping the snapshots and the index up with the journal, in a process that no write or exit waits for."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from tallyboard.board.user_state import detached, folders
from tallyboard.kernel import Db, Event, Refusal, journal, limits
from tallyboard.kernel.chain import Head
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.past import Past, cache, shape_of
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Store, View
from tallyboard.projections import agents

# The events between two runs, and in one file of the index, which has room for no more.
SEGMENT = 16_384
# Raise it whenever the index changes in form, or in the terms that it has for an event.
VERSION = 1
# The file that says how far the last run got.
MARK = "kept"

_SPARE_DISK_BYTES = 512 * limits.MIB


def past_of(store: Store) -> Past:
    return Past(store, folders.cache, _mark_seen)


def _mark_seen(db: Db, event: Event[Any]) -> None:
    """In the past, an agent was last seen at its last event."""
    agents.mark_seen(db, event.actor, event.via or "", None, event.at)


class Keeper:
    """Once started, it looks at the cache, and again when a commit fills a segment or the rules change."""

    def __init__(self, kernel: Kernel, url: str) -> None:
        self._kernel = kernel
        # The board's location with any password.
        self._url = url
        self._loop = asyncio.get_running_loop()
        self._due = asyncio.Event()
        self._seen: tuple[int, Rules] | None = None

    def start(self) -> None:
        if (
            os.environ.get("TALLYBOARD_SNAPSHOTS") != "off"
            and self._committed not in self._kernel.lock.observers
        ):
            self._kernel.lock.observers.append(self._committed)
            self._due.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A passing command must not pull a database's whole journal to its machine.
        if self._kernel.store.is_local:
            self.start()
        task = asyncio.create_task(self._when_due())
        try:
            yield
        finally:
            task.cancel()

    def _committed(self, head: Head, seconds: float) -> None:
        now = head.seq // SEGMENT, self._kernel.rules
        if now[0] and now != self._seen:
            self._seen = now
            self._loop.call_soon_threadsafe(self._due.set)

    async def _when_due(self) -> None:
        while await self._due.wait():
            self._due.clear()
            with suppress(OSError, Refusal):
                await self._kernel.in_thread(self._request)

    def _request(self) -> None:
        store = self._kernel.store
        with store.reading() as view:
            goal = goal_of(view, self._kernel.rules)
        if goal is None:
            return
        folder = cache.folder_of(store, folders.cache())
        if is_kept(folder, goal):
            # So that the folder counts as used.
            os.utime(folder)
            return
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and has_room(folder):
            _start_process(self._url, folder)


def goal_of(view: View, rules: Rules) -> bytes | None:
    """Stands for what the cache should hold by now. None while the journal is short."""
    seq = journal.head(view).seq // SEGMENT * SEGMENT
    return f"{VERSION} {shape_of(rules)} {journal.cursor_at(view, seq)}".encode() if seq else None


def is_kept(folder: Path, goal: bytes) -> bool:
    with suppress(FileNotFoundError):
        return (folder / MARK).read_bytes() == goal
    return False


def has_room(folder: Path) -> bool:
    """The board may be on the same disk, and its writes come first."""
    return shutil.disk_usage(folder).free > _SPARE_DISK_BYTES


def _start_process(url: str, folder: Path) -> None:
    variables = {"TALLYBOARD_BOARD": url, "XDG_CACHE_HOME": str(folders.cache().parent.absolute())}
    detached.start(folder, ["-m", "tallyboard.board.history.keeper_process"], variables)
