"""Looking at the past of the large board, through a server and from the command line."""

import asyncio
import os
import random
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import orjson

from benchmarks import aged, programs, wire
from benchmarks.footprint import SERVER_MB
from benchmarks.programs import Listening
from benchmarks.row import Figure, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board.history import keeper
from tallyboard.board.user_state import files, folders
from tallyboard.kernel.past import snapshots

FIRST = aged.MILLION.events - 10_000
# The event before the last snapshot, which needs the largest load and the longest replay.
WORST = aged.MILLION.events - aged.MILLION.events % snapshots.gap(aged.MILLION.events) - 1

# The oldest of each, whose story may lie anywhere in the journal.
_STORIES = {
    "task": (aged.task_id(0, 0), "task.done"),
    "entry": (aged.note_uri(0, 0), "entry.handed_over"),
    "path": (aged.file(0, 0), "paths.released"),
}
_STEPS = 20
_REPLAY = "a replay that saves nothing"
_BARE = "with an empty cache"
_NOW = "the same, in the present"


async def _status(at: int | None, connection: wire.Connection) -> dict[str, Any]:
    body = orjson.dumps({} if at is None else {"at": str(at)})
    reply: dict[str, Any] = orjson.loads(await connection.request("POST /v1/tools/status", body=body))
    require(reply["cursor"].startswith(f"{at}.") or at is None, f"status at {at} shows {reply['cursor']}")
    return reply


async def _why(target: str, told: str, connection: wire.Connection) -> dict[str, Any]:
    body = orjson.dumps({"target": target})
    reply: dict[str, Any] = orjson.loads(await connection.request("POST /v1/tools/why", body=body))
    require(told in {line["type"] for line in reply["story"]}, f"the story of {target} has no {told}")
    return reply


def _first(location: Path, ask: Callable[[wire.Connection], Awaitable[Any]]) -> tuple[float, Any]:
    """The seconds and the reply of a new server, which has only been asked for the present status."""

    async def timed(server: Listening) -> tuple[float, Any]:
        async with wire.connect(server) as connection:
            await _status(None, connection)
            _evict_cache()
            began = time.perf_counter()
            reply = await ask(connection)
            return time.perf_counter() - began, reply

    with programs.server(location) as server:
        return asyncio.run(timed(server))


def _cached() -> list[Path]:
    return list(folders.cache().glob("past/*/*"))


def _evict_cache() -> None:
    """From the system's memory, since on a real board most of these files were written long ago."""
    for path in _cached():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _catch_up_s(location: Path) -> float:
    """Any command starts the process that would have kept the cache as the journal grew."""
    began = time.perf_counter()
    with mock.patch.dict(os.environ, TALLYBOARD_SNAPSHOTS="on"):
        programs.run(location, "status")
    [folder] = folders.cache().glob("past/*")
    with files.open_folder(folder) as lock:
        files.lock(lock)
    require((folder / keeper.MARK).exists(), "the cache was not brought up to date")
    return time.perf_counter() - began


async def _moving_about(server: Listening, rounds: int) -> list[Figure]:
    done: dict[int, int] = {}
    async with wire.connect(server) as connection:

        async def median_ms(positions: Iterable[int | None]) -> float:
            watch = Stopwatch()
            for at in positions:
                with watch.lap():
                    counts = (await _status(at, connection))["counts"]
                done[at or 2 * FIRST] = counts.get("done", 0)
            return median(watch.took_ms)

        now_ms = await median_ms([None] * _STEPS)
        await median_ms([FIRST])
        moves = {
            "a step forward": range(FIRST + 1, FIRST + _STEPS + 1),
            "a step back": range(FIRST - 1, FIRST - _STEPS - 1, -1),
            "1,000 events back": range(FIRST - 1000, FIRST - 1000 * (rounds + 1), -1000),
            "a jump anywhere": random.Random(0).sample(range(aged.SMALL.events, FIRST), rounds),
        }
        figures = [
            Figure(f"then {move}", await median_ms(to), "ms", _NOW, now_ms) for move, to in moves.items()
        ]
    in_order = [done[at] for at in sorted(done)]
    require(in_order == sorted(in_order) and len(set(in_order)) > rounds, f"finished tasks went {in_order}")
    return [*figures, Figure("that server's peak memory", programs.peak_mb(server.pid), "MB", most=SERVER_MB)]


def _command_s(location: Path, *words: str) -> float:
    _evict_cache()
    return programs.run(location, *words)[0]


def _past(folder: Path, rounds: int) -> list[Figure]:
    location = aged.shared(folder, aged.MILLION)
    require(not _cached(), "the baselines would find a cache")
    stories = {f"first `why`, the oldest {kind}": partial(_why, *one) for kind, one in _STORIES.items()}
    bare = {name: _first(location, ask) for name, ask in stories.items()}
    bare_command_s = _command_s(location, "why", _STORIES["path"][0])
    # A file in the folder's place, so that the baseline spends no time on saving snapshots.
    (cache := folders.cache() / "past").touch()
    replay_s, bare_status = _first(location, partial(_status, FIRST))
    cache.unlink()
    cold_s, _ = _first(location, partial(_status, FIRST))
    shutil.rmtree(cache)

    figures = [
        Figure(f"a look at event {FIRST:,} {_BARE}", cold_s, "s", _REPLAY, replay_s),
        Figure("filling an empty cache, in the background", _catch_up_s(location), "s", _REPLAY, replay_s),
    ]
    kept = set(_cached())

    def first_s(ask: Callable[[wire.Connection], Awaitable[Any]], field: str, expected: Any = None) -> float:
        took, replies = zip(*(_first(location, ask) for _ in range(rounds)), strict=True)
        require(not expected or all(one[field] == expected[field] for one in replies), f"{field} differ")
        return float(median(took))

    looks = {
        f"first look, at event {FIRST:,}": first_s(partial(_status, FIRST), "counts", bare_status),
        f"first look, at the worst event, {WORST:,}": first_s(partial(_status, WORST), "counts"),
    }
    figures += [Figure(name, took_s, "s", _REPLAY, replay_s, 1 / 20) for name, took_s in looks.items()]
    for name, ask in stories.items():
        bare_s, told = bare[name]
        figures.append(Figure(name, first_s(ask, "story", told), "s", _BARE, bare_s, 1 / 10))
    with programs.server(location) as server:
        figures += asyncio.run(_moving_about(server, rounds))

    def command_s(*words: str) -> float:
        return median(_command_s(location, *words) for _ in range(rounds))

    now_s = command_s("status")
    figures += [
        Figure("`tallyboard status --at`", command_s("status", "--at", str(FIRST)), "s", _NOW, now_s),
        Figure(
            "`tallyboard why`, that path", command_s("why", _STORIES["path"][0]), "s", _BARE, bare_command_s
        ),
    ]
    require(set(_cached()) == kept, "a look left something for the next")
    stored_mb, board_mb = (
        sum(p.stat().st_size for p in paths) / 1e6 for paths in (kept, [location / "board.db"])
    )
    shutil.rmtree(cache)
    return [*figures, Figure("snapshots and index on disk", stored_mb, "MB", "the board", board_mb, 0.5)]


ROWS: dict[str, Row] = {"past": _past}
