"""Runs the duties: beside the slots in `work`, and alone in `supervise`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from tallyboard.fleet import gates, peers
from tallyboard.fleet.duty import Context, Duty, unusable
from tallyboard.fleet.landing import lander
from tallyboard.kernel import Refusal

DUTIES: Sequence[Duty] = (lander.duty, gates.duty, peers.duty)


@asynccontextmanager
async def running(context: Context, duties: Sequence[Duty] = DUTIES) -> AsyncIterator[None]:
    """When the block ends, each duty does what is still due. `context.stopping` cancels them instead."""
    tasks = [asyncio.create_task(_perform(duty, context)) for duty in duties]

    async def cancel_when_told() -> None:
        await context.stopping.wait()
        for task in tasks:
            task.cancel()

    watcher = asyncio.create_task(cancel_when_told())
    try:
        yield
    except BaseException:
        context.stopping.set()
        raise
    finally:
        context.finishing.set()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        watcher.cancel()
    for result in results:
        if isinstance(result, Exception):
            raise result


async def _perform(duty: Duty, context: Context) -> None:
    try:
        await duty(context)
    except Exception as error:
        # Or the slots would wait for it for ever.
        context.stalled.set()
        if context.only_lands:
            context.finishing.set()
        if isinstance(error, OSError):
            context.fault = unusable(error)
        elif isinstance(error, Refusal):
            context.fault = error
        else:
            context.fault = Refusal("unavailable", f"A duty has crashed: {error!r}.")
            raise
