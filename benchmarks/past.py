"""Looking at the past of the large board, through a server and from the command line."""

import asyncio
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

import orjson

from benchmarks import aged, programs, wire
from benchmarks.footprint import SERVER_MB
from benchmarks.programs import Listening
from benchmarks.row import Figure, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board.user_state import folders

FIRST = aged.MILLION.events - 10_000

_STEPS = 20
_NOW = "the same, in the present"


async def _status(connection: wire.Connection, at: int | None) -> dict[str, Any]:
    body = orjson.dumps({} if at is None else {"at": str(at)})
    reply: dict[str, Any] = orjson.loads(await connection.request("POST /v1/tools/status", body=body))
    require(reply["cursor"].startswith(f"{at}.") or at is None, f"status at {at} shows {reply['cursor']}")
    return reply


async def _through_server(server: Listening, rounds: int) -> list[Figure]:
    done: dict[int, int] = {}
    async with wire.connect(server) as connection:

        async def median_ms(positions: Iterable[int | None]) -> float:
            watch = Stopwatch()
            for at in positions:
                with watch.lap():
                    counts = (await _status(connection, at))["counts"]
                done[at or 2 * FIRST] = counts.get("done", 0)
            return median(watch.took_ms)

        now_ms = await median_ms([None] * _STEPS)
        figures = [Figure(f"status at event {FIRST:,}, first look", await median_ms([FIRST]) / 1000, "s")]
        moves = {
            "a step forward": range(FIRST + 1, FIRST + _STEPS + 1),
            "a step back": range(FIRST - 1, FIRST - _STEPS - 1, -1),
            "1,000 events back": range(FIRST - 1000, FIRST - 1000 * (rounds + 1), -1000),
            "a jump anywhere": random.Random(0).sample(range(aged.SMALL.events, FIRST), rounds),
        }
        figures += [
            Figure(f"then {move}", await median_ms(to), "ms", _NOW, now_ms) for move, to in moves.items()
        ]
    in_order = [done[at] for at in sorted(done)]
    require(in_order == sorted(in_order) and len(set(in_order)) > rounds, f"finished tasks went {in_order}")
    return [*figures, Figure("that server's peak memory", programs.peak_mb(server.pid), "MB", most=SERVER_MB)]


def _from_command_line(location: Path, rounds: int) -> list[Figure]:
    def status_s(*words: str) -> float:
        seconds, reply = programs.run(location, "status", *words)
        require(not words or str(reply["at"]["seq"]) == words[-1], "status shows another moment")
        return seconds

    def why_s(target: str, told: str) -> float:
        seconds, reply = programs.run(location, "why", target)
        require(told in {line["type"] for line in reply["story"]}, f"the story of {target} has no {told}")
        return seconds

    now_s = median(status_s() for _ in range(rounds))
    status_s("--at", str(FIRST))
    step_s = median(status_s("--at", str(FIRST - number - 1)) for number in range(rounds))
    # The oldest of each, whose story may lie anywhere in the journal.
    stories = {
        "task": (aged.task_id(0, 0), "task.done"),
        "entry": (aged.note_uri(0, 0), "entry.handed_over"),
        "path": (aged.file(0, 0), "paths.released"),
    }
    return [
        Figure("`tallyboard status --at`, a step back", step_s, "s", _NOW, now_s),
        *(
            Figure(f"`tallyboard why`, the oldest {kind}", why_s(*story), "s", "`tallyboard status`", now_s)
            for kind, story in stories.items()
        ),
    ]


def _past(folder: Path, rounds: int) -> list[Figure]:
    location, cache = aged.shared(folder, aged.MILLION), folders.cache() / "past"
    require(not cache.exists(), "the first look would find snapshots")
    with programs.server(location) as server:
        figures = asyncio.run(_through_server(server, rounds))
    figures += _from_command_line(location, rounds)
    stored_mb = sum(path.stat().st_size for path in cache.rglob("*.db")) / 1e6
    board_mb = (location / "board.db").stat().st_size / 1e6
    shutil.rmtree(cache)
    return [*figures, Figure("snapshots on disk", stored_mb, "MB", "the board", board_mb)]


ROWS: dict[str, Row] = {"past": _past}
