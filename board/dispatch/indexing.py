"""What a long-running process indexes in the background: a step at a time, so that it can close between."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tallyboard.kernel import ALL_TOPICS, Refusal, Store
from tallyboard.projections.search import backlog, tasks

Step = Callable[[Store], bool]


def _embed(store: Store) -> bool:
    from tallyboard.board.semantic import embedding

    return embedding.step(store) != "more"


WORDS: tuple[Step, ...] = (lambda store: backlog.work_off(store, ALL_TOPICS, most_parts=1), tasks.step)
# Only after a search has missed some, or each agent's process would load the model as it starts.
VECTORS: tuple[Step, ...] = (_embed,)


async def run(store: Store, steps: tuple[Step, ...], is_ending: Callable[[], bool]) -> None:
    """Each step gives True when it has no more to do."""
    for step in steps:
        with suppress(Refusal):
            while not (is_ending() or await asyncio.to_thread(step, store)):
                pass
