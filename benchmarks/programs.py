"""The `tallyboard` command and the servers, as processes of their own."""

import json
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.row import Invalid, require
from tallyboard.transports.shared import address, asking, starting, wire

TALLYBOARD = str(Path(sys.executable).with_name("tallyboard"))


class Listening(NamedTuple):
    port: int
    pid: int
    token: str


def run(board: Path, *words: str) -> tuple[float, dict[str, Any]]:
    """The seconds from the command's start to its end, and its reply."""
    began = time.perf_counter()
    done = subprocess.run([TALLYBOARD, *words, "--board", board, "--json"], capture_output=True, check=False)
    require(done.returncode == 0, f"{words[0]} failed: {(done.stdout + done.stderr)[:300]!r}")
    return time.perf_counter() - began, json.loads(done.stdout)


def server(board: Path) -> AbstractContextManager[Listening]:
    """`tallyboard serve` with its defaults, and a planner's new token."""
    _, grant = run(board, "grant", "bench", "--role", "planner")
    return _listening([TALLYBOARD, "serve", "--port", "0", "--board", str(board)], grant["token"])


def noop_server() -> AbstractContextManager[Listening]:
    return _listening([sys.executable, "-m", "benchmarks.noop"], "unread")


@contextmanager
def _listening(line: list[str], token: str) -> Iterator[Listening]:
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = re.findall(r"127\.0\.0\.1:(\d+)", process.stdout.readline() if process.stdout else "")
            require(bool(ports), f"{' '.join(line)} did not start")
            yield Listening(int(ports[0]), process.pid, token)
        finally:
            process.terminate()


def _reach(board: Path) -> starting.Reached | None:
    return starting.reach(address.name(address.project(str(board), str(board)).board))


def shared_pid(board: Path) -> int:
    """Of the process that serves the board's agents."""
    if (reached := _reach(board)) is None:
        raise Invalid("the board has no shared process")
    with reached.connection:
        return reached.pid


@contextmanager
def sharing(board: Path) -> Iterator[None]:
    """Ends a shared process that the block leaves idle, so that the next measurement gets a fresh one."""
    try:
        yield
    finally:
        if reached := _reach(board):
            with reached.connection:
                status = asking.welcome(reached, wire.greeting("status"))
            if status and not status["agents"]:
                reached.end()


def peak_mb(pid: int) -> float:
    """The kernel's own high-water mark, which misses no spike as sampling would."""
    status = Path(f"/proc/{pid}/status")
    require(status.exists(), "peak memory is read from Linux's /proc")
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status.read_text())[0]) * 1024 / 1e6


def cpu_s(pid: int) -> float:
    """Of all its threads, to the nanosecond."""
    require(sys.platform == "linux", "another process's clock is named in Linux's way")
    # What clock_getcpuclockid(3) gives, which Python does not offer.
    return time.clock_gettime(~pid << 3 | 2)


def children_cpu_s() -> float:
    """Of the processes that have ended, with their own children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
