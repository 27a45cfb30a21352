"""One exchange with a shared process, for a command or a hook. Neither ever starts one."""

import json
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tallyboard.transports.shared import address, starting, wire


class LostError(Exception):
    """The process had been sent the message, and ended without an answer."""


def ask(wants: str, board: str | None, folder: str, message: bytes, **fields: Any) -> Any:
    """None if no process has been sent the message, so that the caller has to do the work itself."""
    board, reached = board or os.environ.get("TALLYBOARD_BOARD"), None
    with suppress(OSError, ValueError):
        if address.is_on() and len(message) < wire.LINE_BYTES:
            project = address.project(board, folder)
            reached = starting.reach(address.name(project.board)) if address.running(project.board) else None
    if reached is None:
        return None
    with reached.connection as connection:
        if not welcome(reached, wire.greeting(wants, board=board, folder=folder, **fields)):
            # Or the board's lock might stay with it.
            if reached.is_frozen(wire.STOPPED_S):
                reached.end()
            return None
        try:
            connection.settimeout(wire.FROZEN_S)
            connection.sendall(message)
            return json.loads(_next_line(connection, reached.is_frozen)[1:])
        except TimeoutError:
            reached.end()
        except OSError:
            pass
    raise LostError


def welcome(reached: starting.Reached, greeting: bytes) -> dict[str, Any] | None:
    """None if it declines, or keeps silent for longer than opening the board would take."""
    with suppress(OSError):
        reached.connection.settimeout(wire.STOPPED_S)
        reached.connection.sendall(greeting)
        line = _next_line(reached.connection, lambda silent_s: silent_s >= wire.STOPPED_S)
        found: dict[str, Any] = json.loads(line[1:])
        return found if "location" in found else None
    return None


def _next_line(connection: socket.socket, gives_up: Callable[[float], bool]) -> bytes:
    """Only heartbeats follow it, until the caller has said more."""
    received, silent_s = bytearray(), 0.0
    # In steps, so that time for which this process was stopped counts as one.
    while not gives_up(silent_s):
        if not select.select([connection], [], [], wire.BEAT_S)[0]:
            silent_s += wire.BEAT_S
            continue
        if not (chunk := connection.recv(2**16)):
            raise ConnectionResetError
        line, ended, _ = (chunk if received else chunk.lstrip(b"\n")).partition(b"\n")
        received, silent_s = received + line, 0.0
        if ended:
            return bytes(received)
    raise TimeoutError


def for_hook(request: Any, client: str, board: str | None) -> dict[str, Any] | None:
    folder, message = os.path.realpath(request.project), wire.line(wire.MESSAGE, request._asdict())
    with suppress(LostError):
        answer: dict[str, Any] | None = ask("hook", board, folder, message, client=client)
        return answer
    return {}
