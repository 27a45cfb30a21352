"""What a hook costs from its start to its answer, beside importing the MCP server."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from subprocess import PIPE

from benchmarks.programs import TALLYBOARD
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board

REACH = 0.25

_IMPORT = (sys.executable, "-c", "import tallyboard.transports.mcp.server")
_EDIT = {"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": {"file_path": "held.py"}}
_TOOL = {"hook_event_name": "PostToolUse", "tool_name": "Read"}


def _timed(line: Sequence[str], env: Mapping[str, str], given: str = "") -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(line, env=env, input=given, capture_output=True, text=True, check=True)
    return 1000 * (time.perf_counter() - began), done.stdout


async def _claim(location: Path) -> None:
    async with Board(location, create=True, agent="holder") as board:
        await board.claim_paths(["held.py"])


def _hook(folder: Path, rounds: int) -> list[Figure]:
    asyncio.run(_claim(folder / "board"))
    own = {"BOARD": folder / "board", "SEATS": folder / "sockets", "AGENT": "editor"}
    env = os.environ | {f"TALLYBOARD_{name}": str(value) for name, value in own.items()}

    def denial_ms() -> float:
        taken_ms, answer = _timed((TALLYBOARD, "hook", "claude"), env, json.dumps(_EDIT))
        require('"deny"' in answer, "the hook let the edit of a claimed file pass")
        return taken_ms

    def no_news_ms() -> float:
        return _timed((TALLYBOARD, "hook", "claude"), env, json.dumps(_TOOL))[0]

    alone = [denial_ms() for _ in range(rounds)]
    # The first gives the brief, and the second finds that nothing is new.
    idle = [no_news_ms() for _ in range(2 + rounds)][2:]
    # This process is the client of both the server and the hook.
    with subprocess.Popen((TALLYBOARD, "mcp"), env=env, stdin=PIPE, stdout=PIPE, text=True) as server:
        print('{"jsonrpc":"2.0","id":1,"method":"ping"}', file=server.stdin, flush=True)
        require(bool(server.stdout and server.stdout.readline()), "the server did not start")
        pairs = [(denial_ms(), _timed(_IMPORT, env)[0]) for _ in range(rounds)]
    socket_ms, import_ms = map(median, zip(*pairs, strict=True))
    against = "Importing the MCP server"
    return [
        Figure("A hook that blocks an edit", socket_ms, "ms", against, import_ms, most_ratio=REACH),
        Figure("The same, with no `mcp` process to ask", median(alone), "ms", against, import_ms, REACH),
        Figure("With none, and nothing new", median(idle), "ms", against, import_ms, most_ratio=REACH),
    ]


ROWS: dict[str, Row] = {"hook": _hook}
