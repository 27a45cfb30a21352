"""Tasks claimed and finished in a second, against huey's jobs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import board_tasks, huey_jobs
from benchmarks.race import Lap, finished, rate
from benchmarks.row import Result, Row

TASKS = 1500

# A worker is starved if, in any round, it gets less than this part of an even share, or waits this long.
_STARVED_SHARE = 0.5
_STARVED_WAIT_S = 1


class Match(NamedTuple):
    work: str
    processes: int
    callers: int
    huey_processes: int
    reach: float
    note: str | None = None
    with_next: bool = False


def _measure(match: Match, folder: Path, rounds: int) -> list[Result]:
    ours: list[list[Lap]] = []
    theirs: list[list[Lap]] = []
    for number in range(rounds):
        ours.append(
            board_tasks.run(
                folder / f"board-{number}", TASKS, match.processes, match.callers, match.with_next
            )
        )
        theirs.append(huey_jobs.run(folder / f"huey-{number}", TASKS, match.huey_processes))
    notes = [match.note] if match.note else []
    starved = False
    if match.processes > 1:
        notes += [*_fairness("Tallyboard", ours), *_fairness("huey", theirs)]
        starved = any(map(_starves, ours))
    result = Result(
        work=f"claim and finish, {match.work}" + ", with next" * match.with_next,
        rates=[rate(laps) for laps in ours],
        against=f"huey, {match.huey_processes} process{'es' if match.huey_processes > 1 else ''}",
        baseline=[rate(laps) for laps in theirs],
        reach=match.reach,
        notes=notes,
        fault="starved" if starved else None,
    )
    return [result]


def _shares(laps: Sequence[Lap]) -> list[float]:
    return [len(lap.finishes) / finished(laps) for lap in laps]


def _starves(laps: Sequence[Lap]) -> bool:
    longest_s = max(lap.longest_wait_s for lap in laps)
    return min(_shares(laps)) < _STARVED_SHARE / len(laps) or longest_s > _STARVED_WAIT_S


def _fairness(name: str, rounds: Sequence[Sequence[Lap]]) -> list[str]:
    shares = _shares(min(rounds, key=lambda laps: min(_shares(laps))))
    waits_s = [max(lap.longest_wait_s for lap in worker) for worker in zip(*rounds, strict=True)]
    return [
        f"{name}, each worker's share in the least even round: " + " ".join(f"{s:.1%}" for s in shares),
        f"{name}, each worker's longest wait in any round, ms: "
        + " ".join(f"{s * 1000:.0f}" for s in waits_s),
    ]


_UNLIKE = "This is asyncio tasks in one process against processes."

_ONE = Match("1 caller", 1, 1, huey_processes=1, reach=0.3)
_MANY = Match("64 callers", 1, 64, huey_processes=8, reach=1.2, note=_UNLIKE)

ROWS: dict[str, Row] = {
    "one-caller": partial(_measure, _ONE),
    "one-caller-next": partial(_measure, _ONE._replace(reach=0.5, with_next=True)),
    "many-callers": partial(_measure, _MANY),
    "many-callers-next": partial(_measure, _MANY._replace(reach=2, with_next=True)),
    "processes": partial(_measure, Match("8 processes", 8, 1, huey_processes=8, reach=0.4)),
}
