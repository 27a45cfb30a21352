"""Workers that start together and empty one queue, and what their timestamps show."""

import gc
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import NamedTuple, TypeVar

Place = TypeVar("Place")

_START_S = 120


class Lap(NamedTuple):
    """One worker's run. The monotonic clock is the same in all processes."""

    began: float
    finishes: list[float]
    # When it found the queue empty.
    ended: float

    @property
    def longest_wait_s(self) -> float:
        return max(later - earlier for earlier, later in pairwise([self.began, *self.finishes, self.ended]))


# Returns, with the time, once every process has called it.
Start = Callable[[], float]
# Takes the queue's location and the process's number, and gives a lap for each of its callers.
Runner = Callable[[Place, int, Start], list[Lap]]


def race(runner: Runner[Place], location: Place, processes: int) -> list[Lap]:
    context = multiprocessing.get_context("forkserver")
    # Or importing, in every process of every round, would take longer than the work.
    context.set_forkserver_preload(["benchmarks.board_tasks", "benchmarks.huey_jobs"])
    barrier = context.Barrier(processes, timeout=_START_S)
    with ProcessPoolExecutor(processes, context, _keep, (barrier.wait,)) as pool:
        runs = [pool.submit(runner, location, number, _start) for number in range(processes)]
        return [lap for run in runs for lap in run.result()]


def finished(laps: Sequence[Lap]) -> int:
    return sum(len(lap.finishes) for lap in laps)


def rate(laps: Sequence[Lap]) -> float:
    """To the last finish: a worker that sleeps on after the queue is empty has held up no job."""
    last = max(lap.finishes[-1] for lap in laps if lap.finishes)
    return finished(laps) / (last - min(lap.began for lap in laps))


# A barrier can reach a process only as it starts, not as an argument of a call.
_wait: Callable[[], object]


def _keep(wait: Callable[[], object]) -> None:
    global _wait
    _wait = wait


def _start() -> float:
    # The first full collection after the imports belongs to starting up.
    gc.collect()
    _wait()
    return time.monotonic()
