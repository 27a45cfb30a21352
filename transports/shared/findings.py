"""What `doctor` says of a board's shared processes."""

import os
from collections.abc import Iterator
from typing import Any

from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.transports.shared import address, asking, starting, wire

_CHECK = "shared"


def examine(subject: Subject) -> list[Finding]:
    board = address.project(
        subject.given or os.environ.get("TALLYBOARD_BOARD"), str(subject.place.folder)
    ).board
    try:
        found = [*_running(subject, board)]
    except OSError as error:
        said = f"Each agent needs a process of its own, since the sockets' folder cannot be used: {error}"
        return [Finding(_CHECK, "warn", said, "export TALLYBOARD_SEATS=FOLDER")]
    if not address.is_on():
        return [Finding(_CHECK, "ok", "Sharing is off here, by TALLYBOARD_SHARE or in a sandbox."), *found]
    return found or [Finding(_CHECK, "ok", "No shared process runs. The first `tallyboard mcp` starts one.")]


def _running(subject: Subject, board: str) -> Iterator[Finding]:
    for name in address.running(board, address.OWN_PREFIX):
        try:
            reached = starting.reach(name)
        except OSError:
            yield Finding(_CHECK, "ok", "A shared process in another sandbox or container cannot be asked.")
            continue
        if reached is None:
            continue
        with reached.connection:
            status = asking.welcome(reached, wire.greeting("status"))
        if status is not None:
            yield _serving(reached.pid, status, board)
        elif reached.is_frozen(wire.STOPPED_S):
            said = f"Process {reached.pid} is stopped. The next agent or command that needs it replaces it."
            yield Finding(_CHECK, "warn", said, f"kill -9 {reached.pid}")
        else:
            yield Finding(_CHECK, "warn", f"Process {reached.pid} did not answer.", subject.command("logs"))


def _serving(pid: int, status: dict[str, Any], board: str) -> Finding:
    said = f"Process {pid} serves {status['agents']} MCP client{'' if status['agents'] == 1 else 's'}."
    if status["is_outdated"] and status["agents"]:
        since = "The board, a plug-in or a server's settings have been replaced since it started."
        return Finding(_CHECK, "warn", f"{said} {since} If you end it, they get a new one.", f"kill {pid}")
    unlike = " Its version or environment is not this shell's." * (status["name"] != address.name(board))
    return Finding(_CHECK, "ok", said + unlike)
