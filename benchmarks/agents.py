"""What one more agent costs: its start, a command, its memory, and its claims over stdio."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

from benchmarks import programs
from benchmarks.race import Lap, finished, rate
from benchmarks.row import Figure, Result, Row, require

RELEASE = "1daa9ce"
TASKS = 1600

_CROWD, _WORKERS = 20, 8
_LISTED = 20
_SDK = (sys.executable, "-c", "import mcp.server.lowlevel, mcp.server.stdio")
_AGAINST = "Importing the bare SDK"
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}


class Program(NamedTuple):
    path: str
    variables: Mapping[str, str]

    def run(self, board: Path, *words: str, given: str = "") -> str:
        line, env = [self.path, *words, "--board", str(board)], os.environ | self.variables
        done = subprocess.run(line, input=given, env=env, capture_output=True, text=True, check=False)
        require(done.returncode == 0, f"{words[0]} failed: {(done.stdout + done.stderr)[:300]}")
        return done.stdout

    def fill(self, board: Path, tasks: int) -> None:
        self.run(board, "init")
        self.run(
            board, "call", "add_tasks", "-", given=json.dumps({"tasks": [{"title": "Do nothing"}] * tasks})
        )


OURS = Program(programs.TALLYBOARD, {})


class Agent:
    """A bare client. The SDK's costs more than the server, and would take the cores from it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.pid, self._in, self._out, self._ids = process.pid, process.stdin, process.stdout, count()

    def send(self, **message: Any) -> None:
        self._in.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._in.flush()

    def request(self, method: str, **params: Any) -> Any:
        self.send(id=next(self._ids), method=method, params=params)
        return json.loads(self._out.readline())["result"]

    def call(self, tool: str, **arguments: Any) -> Any:
        text = self.request("tools/call", name=tool, arguments=arguments)["content"][0]["text"]
        return json.loads(text.partition("\n")[0])


@contextmanager
def _joined(program: Program, board: Path) -> Iterator[Agent]:
    """As a client does it: the handshake, the list of tools, and the first call."""
    line, env = [program.path, "mcp", "--board", str(board)], os.environ | program.variables
    with subprocess.Popen(line, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        agent = Agent(process)
        agent.request("initialize", **_HELLO)
        agent.send(method="notifications/initialized")
        require(bool(agent.request("tools/list")["tools"]) and agent.call("join")["ok"], "join failed")
        yield agent


def _ms_since(began: float) -> float:
    return 1000 * (time.perf_counter() - began)


def _start(folder: Path, rounds: int) -> list[Figure]:
    board, lonely = folder / "board", folder / "lonely"

    def sdk_ms() -> float:
        began = time.perf_counter()
        subprocess.run(_SDK, check=True)
        return _ms_since(began)

    def agent_ms() -> float:
        began = time.perf_counter()
        with _joined(OURS, board):
            return _ms_since(began)

    def list_ms(location: Path) -> float:
        began = time.perf_counter()
        require(OURS.run(location, "task", "list").count("Do nothing") == _LISTED, "tasks were left out")
        return _ms_since(began)

    for location in (board, lonely):
        OURS.fill(location, _LISTED)
    with programs.sharing(board), _joined(OURS, board):
        times = [(sdk_ms(), agent_ms(), list_ms(board), list_ms(lonely)) for _ in range(3 * rounds)]
    sdk, agent, shared, alone = map(median, zip(*times, strict=True))
    return [
        Figure("A further agent, from its start to the reply to `join`", agent, "ms", _AGAINST, sdk, 0.2),
        Figure("`task list`, with the shared process", shared, "ms", _AGAINST, sdk, 0.15),
        Figure("`task list`, without", alone, "ms", _AGAINST, sdk, 0.3),
    ]


def _memory(folder: Path, rounds: int) -> list[Figure]:
    """Once, whatever the rounds."""
    require(sys.platform == "linux", "PSS is read from Linux's /proc")
    OURS.fill(board := folder / "board", _LISTED)
    with programs.sharing(board), ExitStack() as stack:
        pids = {stack.enter_context(_joined(OURS, board)).pid for _ in range(_CROWD)}
        pids.add(programs.shared_pid(board))
        total_mb = sum(psutil.Process(pid).memory_full_info().pss for pid in pids) / 1e6
    return [Figure(f"{_CROWD} agents that have joined, PSS of all their processes", total_mb, "MB", most=350)]


def _released(folder: Path) -> Program:
    """Beside the same dependencies, so that only Tallyboard differs."""
    archive, target = folder / "release.tar", folder / "release"
    line: list[str | Path] = [
        "git",
        "-C",
        Path(__file__).parents[1],
        "archive",
        "--prefix=source/",
        "-o",
        archive,
    ]
    require(subprocess.run([*line, RELEASE], check=False).returncode == 0, f"git has no commit {RELEASE}")
    line = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, archive]
    require(
        subprocess.run(line, capture_output=True, check=False).returncode == 0, "pip cannot install 0.1.0"
    )
    program = Program(str(target / "bin/tallyboard"), {"PYTHONPATH": str(target)})
    line = [sys.executable, "-P", "-c", "import tallyboard.kernel as kernel; print(kernel.__file__)"]
    found = subprocess.check_output(line, env=os.environ | program.variables, text=True)
    require(found.startswith(str(target)), "0.1.0 would run this checkout's code")
    return program


def _work(agent: Agent, began: float, uses_next: bool) -> Lap:
    finishes, reply = [], agent.call("claim_task")
    while task := reply.get("task"):
        done = {"id": task["id"], "fence": task["fence"], "outcome": "done", "digest": "Finished."}
        reply = agent.call("release_task", **done, **{"next": True} if uses_next else {})
        require(reply["ok"], f"a release was refused: {reply}")
        finishes.append(time.monotonic())
        if not uses_next:
            reply = agent.call("claim_task")
    return Lap(began, finishes, time.monotonic())


def _rate(program: Program, board: Path, uses_next: bool = False) -> float:
    program.fill(board, TASKS)
    with programs.sharing(board), ExitStack() as stack, ThreadPoolExecutor(_WORKERS) as pool:
        agents = [stack.enter_context(_joined(program, board)) for _ in range(_WORKERS)]
        began = time.monotonic()
        laps = list(pool.map(lambda agent: _work(agent, began, uses_next), agents))
    counts = json.loads(program.run(board, "status", "--json"))["counts"]
    require(counts == {"done": TASKS} and finished(laps) == TASKS, f"not each task was done once: {counts}")
    return rate(laps)


def _claims(folder: Path, rounds: int) -> Sequence[Result]:
    released = _released(folder)
    rates = [
        (
            _rate(OURS, folder / f"plain-{number}"),
            _rate(released, folder / f"released-{number}"),
            _rate(OURS, folder / f"next-{number}", uses_next=True),
        )
        for number in range(rounds)
    ]
    plain, before, with_next = zip(*rates, strict=True)
    work = f"claim and finish, {_WORKERS} MCP agents over stdio"
    return [
        Result(work, plain, "release 0.1.0", before, 1.5),
        Result(f"{work}, with `next`", with_next, "release 0.1.0, which has no `next`", before, 2.5),
    ]


ROWS: dict[str, Row] = {"agent-start": _start, "agent-memory": _memory, "agent-claims": _claims}
