"""Work that must not hold up other calls, and work that must not be cut short."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_FILE_THREADS = ThreadPoolExecutor(2, "tallyboard-files")


async def in_file_thread(work: Callable[[], T]) -> T:
    """For large files, so that they cannot take all the threads that ordinary calls need."""
    return await asyncio.get_running_loop().run_in_executor(_FILE_THREADS, work)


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
