"""What an open board does against loss: it checks and saves its head, and has itself backed up."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from tallyboard.board.concurrency import to_the_end
from tallyboard.board.user_state import backup_erasure, backup_scheduler, losses, saved_heads
from tallyboard.board.user_state.saved_heads import LastCommit, Saved
from tallyboard.kernel import Refusal, chain, erasure, journal
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.storage import Store, View
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.sqlite.store import DATABASE

SAVE_EVERY_S = 10


def finish_erasing(store: Store) -> None:
    """Before the kernel opens the board, and clears the mark of an erasure that a crash cut short."""
    with suppress(Refusal):
        with store.reading() as view:
            is_pending = journal.exists(view) and erasure.pending(view)
        if is_pending:
            backup_erasure.reach_copies(store)


class Safeguards:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._store, self._location = kernel, kernel.store, kernel.store.location
        self._loop = asyncio.get_running_loop()
        self._file = self._file_id()
        self._board = ""
        self._last_commit: LastCommit | None = None
        # The latest saved head that the journal is known to have had.
        self._saved: Saved | None = None
        self._head = chain.NO_HEAD
        self._is_checked = self._has_written = False
        self._changed = asyncio.Event()
        self._lacks_events = self._lost_a_board = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._kernel.in_thread(self._open)
        self._kernel.lock.checks.append(self._check)
        self._kernel.lock.observers.append(self._committed)
        task = asyncio.create_task(self._now_and_then())
        try:
            yield
        finally:
            task.cancel()
            await to_the_end(self._kernel.in_thread(self._save))

    def close(self) -> None:
        """Once the kernel has made its last commit."""
        if self._last_commit is not None:
            self._last_commit.close()

    def refuses_writes(self) -> bool:
        return self._lacks_events or self._file_id() != self._file

    async def known_loss(self) -> str | None:
        """While there is one it looks again each time, since the person may have restored or accepted."""
        is_in_doubt = self._lost_a_board or self.refuses_writes()
        return await self._kernel.in_thread(self._look) if is_in_doubt else None

    def _look(self) -> str | None:
        if self._file_id() != self._file:
            return errors.replaced(self._location).message
        loss, replaced = None, None
        with suppress(OSError, Refusal):
            with self._store.reading() as view:
                self._board = saved_heads.board_id(view)
                expected = saved_heads.expected(view, self._location, self._board)
            # A later snapshot, which has all that was saved by now.
            with self._store.reading() as view:
                loss = self._loss(view, expected)
            replaced = losses.replaced(self._location, self._board)
        self._lacks_events, self._lost_a_board = loss is not None, replaced is not None
        return loss.message if loss else replaced

    def _open(self) -> None:
        self._look()
        # At once where it is new, in case this process is killed.
        if self._board and self._board not in saved_heads.boards_at(self._location):
            saved_heads.save(self._store)
            saved_heads.settle(self._location, self._board, has_written=False)

    def _loss(self, view: View, expected: list[Saved]) -> Refusal | None:
        if all(saved_heads.is_in(view, head) for head in expected):
            return None
        return losses.cut_short(view, self._location, self._board, expected[-1])

    def _check(self, view: View) -> None:
        """Before each write. A database can also lose events while it is open, as in a failover."""
        self._head = head = journal.head(view, self._head)
        if self._last_commit is None:
            self._board = saved_heads.board_id(view)
            self._last_commit = LastCommit(self._location, self._board)
        here = Saved(head.seq, head.hash)
        latest = max(filter(None, (self._saved, self._last_commit.read())), default=here)
        if self._is_checked and (latest == here or saved_heads.is_in(view, latest)):
            return
        expected = []
        with suppress(OSError):
            expected = saved_heads.expected(view, self._location, self._board)
        loss = self._loss(view, expected)
        self._is_checked, self._saved = loss is None, max(expected, default=None)
        if loss:
            self._lacks_events = True
            raise loss

    def _committed(self, head: chain.Head, seconds: float) -> None:
        if head.seq == self._head.seq or self._last_commit is None:
            return
        self._last_commit.write(head)
        self._head, self._has_written = head, True
        if not self._changed.is_set():
            self._loop.call_soon_threadsafe(self._changed.set)

    async def _now_and_then(self) -> None:
        while True:
            # A change after a quiet spell is seen to at once.
            with suppress(TimeoutError):
                async with asyncio.timeout(SAVE_EVERY_S):
                    await self._changed.wait()
            if self._changed.is_set():
                await self._kernel.in_thread(lambda: backup_scheduler.request(self._store))
                await asyncio.sleep(SAVE_EVERY_S)
                self._changed.clear()
            await self._kernel.in_thread(self._save)

    def _save(self) -> None:
        # This process still reads the files that were moved away.
        if not self._board or self._file_id() != self._file:
            return
        self._saved = saved_heads.save(self._store)
        is_home = saved_heads.settle(self._location, self._board, has_written=self._has_written)
        # A copy that is only read needs no backup.
        if is_home or self._has_written:
            backup_scheduler.request(self._store)

    def _file_id(self) -> int | None:
        with suppress(OSError):
            if self._store.is_local:
                return os.stat(os.path.join(self._location, DATABASE)).st_ino
        return None
