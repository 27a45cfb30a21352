"""An event loop on a thread of its own, which goes on whatever the program's threads do."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, TypeVar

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
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        threading.Thread(target=self._run, args=(resource,), name="tallyboard", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, R]) -> Future[R]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, R]) -> R:
        """Blocks. Ctrl-C cancels the work."""
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> Future[None]:
        # The loop has ended already if the resource could not be opened.
        with suppress(RuntimeError):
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
