"""The board as it was at any position or time."""

from __future__ import annotations

import asyncio
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from tallyboard.kernel import journal, schema
from tallyboard.kernel.chain import Head
from tallyboard.kernel.clock import Point
from tallyboard.kernel.past import cache
from tallyboard.kernel.past.replica import Check, Observer, Replica
from tallyboard.kernel.past.snapshots import Snapshots, gap
from tallyboard.kernel.past.view import PastView
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.rules import Context, Rules
from tallyboard.kernel.scope import BOARD
from tallyboard.kernel.storage import Store
from tallyboard.kernel.transaction import Transaction

T = TypeVar("T")


def shape_of(rules: Rules) -> str:
    return hashlib.sha256(schema.shape(rules).encode()).hexdigest()[:16]


class Past:
    """Answers one question at a time, on a thread of its own, so that the present never waits for it.

    `root` gives the user's cache folder. `observe` is told each actor's latest event, for side tables.
    """

    def __init__(self, store: Store, root: Callable[[], Path], observe: Observer) -> None:
        self.progress: Progress | None = None
        self._store = store
        self._root = root
        self._observe = observe
        self._thread = ThreadPoolExecutor(1, "tallyboard-past")
        self._closing = threading.Event()
        self._replica: Replica | None = None

    async def read(self, point: Point, rules: Rules, query: Callable[[Context], T], catch_up: bool) -> T:
        """With `catch_up`, show what was due by then as a read would have found it. Nothing is written."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._read, point, rules, query, catch_up)

    def keep(self, head_seq: int, rules: Rules, check: Check) -> None:
        """Make the snapshots that lie between the latest one and the head, on the caller's thread."""
        seq, shape = head_seq - head_seq % gap(head_seq), shape_of(rules)
        snapshots = self._snapshots(shape, shape)
        if seq and not snapshots.has(seq):
            with closing(Replica(self._store, rules, shape, snapshots, self._observe)) as replica:
                replica.move(seq, check, None)

    async def close(self) -> None:
        self._closing.set()
        if self._replica is not None:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._drop_replica)
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _read(self, point: Point, rules: Rules, query: Callable[[Context], T], catch_up: bool) -> T:
        replica, then = self._reach(point.seq, rules)
        with self._store.reading() as live, replica.draft() as db:
            view = PastView(db, live, point.seq)
            head: Head = journal.head(view)
            wall_ms = head.at if point.wall_ms is None else point.wall_ms
            ctx = Context(view, BOARD, head.board_ms + wall_ms - head.at, wall_ms, head, then, [])
            if catch_up and point.wall_ms is not None and not then.missing:
                Transaction(db, ctx).append_due()
                ctx.head = head
            with view.guarded():
                return query(ctx)

    def _reach(self, seq: int, rules: Rules) -> tuple[Replica, Rules]:
        present_shape = shape = shape_of(rules)
        while True:
            if self._replica is None or self._replica.shape != shape:
                self._drop_replica()
                snapshots = self._snapshots(shape, present_shape)
                self._replica = Replica(self._store, rules, shape, snapshots, self._observe)
            try:
                then = self._replica.move(seq, self._require_open, self.progress)
            except BaseException:
                self._drop_replica()
                raise
            # A plug-in that has since been switched off needs its own tables.
            if set(then.projections) <= set(rules.projections):
                return self._replica, then
            rules, shape = then, shape_of(then)

    def _require_open(self) -> None:
        if self._closing.is_set():
            raise Refusal("unavailable", "This board has been closed. Open it again.")

    def _snapshots(self, shape: str, present_shape: str) -> Snapshots:
        folder = None
        with suppress(OSError, RuntimeError):
            folder = cache.folder_of(self._store, self._root())
            cache.tidy(folder)
        return Snapshots(self._store, folder, shape, present_shape)

    def _drop_replica(self) -> None:
        if self._replica is not None:
            self._replica.close()
            self._replica = None
