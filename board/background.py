"""An event loop on a thread of its own, which goes on whatever the program's threads do."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, TypeVar

from tallyboard.board.event_loop import EventLoop
from tallyboard.kernel import Refusal

T = TypeVar("T")
R = TypeVar("R")


class Background(Generic[T]):
    """Holds `resource` open there. It gives futures, which a thread or another loop can wait for."""

    def __init__(self, resource: AbstractAsyncContextManager[T]) -> None:
        self.opened: Future[T] = Future()
        self._closed: Future[None] = Future()
        for future in (self.opened, self._closed):
            # So that a waiter who gives up does not cancel it for the others.
            future.set_running_or_notify_cancel()
        self._loop = EventLoop()
        self._closing = asyncio.Event()
        # Work that is submitted before the close is sure to end. Later work might never start.
        self._lock, self._is_open = threading.Lock(), True
        self._pid = os.getpid()
        threading.Thread(target=self._run, args=(resource,), name="tallyboard", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, R]) -> Future[R]:
        # A fork has no copy of the thread, so it would wait for ever.
        if os.getpid() != self._pid:
            work.close()
            raise Refusal(
                "unavailable", "This board was opened by another process. Open one in each process."
            )
        with self._lock:
            if self._is_open:
                return asyncio.run_coroutine_threadsafe(work, self._loop)
        work.close()
        raise closed()

    def run(self, work: Coroutine[Any, Any, R]) -> R:
        """Blocks. Ctrl-C cancels the work."""
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> Future[None]:
        # The loop has ended already if the resource could not be opened.
        with self._lock, suppress(RuntimeError):
            self._is_open = False
            self._loop.call_soon_threadsafe(self._closing.set)
        return self._closed

    def _run(self, resource: AbstractAsyncContextManager[T]) -> None:
        async def hold() -> None:
            async with resource as value:
                self.opened.set_result(value)
                await self._closing.wait()

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(hold())
        except BaseException as error:
            (self._closed if self.opened.done() else self.opened).set_exception(error)
        if not self._closed.done():
            self._closed.set_result(None)


def closed() -> Refusal:
    return Refusal("unavailable", "This board has been closed. Let its workers and calls end first.")
