"""Work that must not hold up other calls, and work that must not be cut short."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")


def _file_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2, "tallyboard-files")


_OF_ALL = _file_threads()
_FILE_THREADS = ContextVar("file threads", default=_OF_ALL)


async def in_file_thread(work: Callable[[], T]) -> T:
    """For large files, so that they cannot take all the threads that ordinary calls need."""
    return await asyncio.get_running_loop().run_in_executor(_FILE_THREADS.get(), copy_context().run, work)


@contextmanager
def own_file_threads() -> Iterator[None]:
    """For one caller's task, which then waits for nobody else's large files. They start when needed."""
    threads = _file_threads()
    token = _FILE_THREADS.set(threads)
    try:
        yield
    finally:
        _FILE_THREADS.reset(token)
        threads.shutdown(wait=False)


async def to_the_end(work: Awaitable[object]) -> None:
    """For cleaning up. A cancellation is passed on afterwards, however often anyio has repeated it."""
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    task.result()
    if cancelled is not None:
        raise cancelled
