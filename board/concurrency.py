"""Threads for work on large files, so that it cannot take all those that ordinary calls need."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")

_THREADS = ThreadPoolExecutor(2, "tallyboard-files")


async def run(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


def shield() -> AbstractContextManager[object]:
    # Nobody can have opened a cancel scope without anyio, which is slow to import.
    if "anyio" not in sys.modules:
        return nullcontext()
    from anyio import CancelScope

    return CancelScope(shield=True)
