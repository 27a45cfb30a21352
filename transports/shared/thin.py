"""`tallyboard mcp` as the client of one shared process after another, before anything heavy is imported."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from tallyboard.transports.shared import address, starting, wire
from tallyboard.transports.shared.pipe import Pipe, of_this_process

TOOL_SETS = ("all", "store", "worker")

# After this many processes in a row that did not last, it serves the client itself.
_TRIES = 4
_STEADY_S = 2 * wire.FROZEN_S


def serve(words: Sequence[str]) -> bool:
    """Whether the client has been served to its end. If not, the command takes over, and words any error."""
    options, rest = {}, iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if name in ("--tools", "--board"):
            options[name] = value if has_value else next(rest, "")
        elif word != "--channel":
            return False
    tools, board = options.get("--tools", "all"), options.get("--board") or os.environ.get("TALLYBOARD_BOARD")
    if tools not in TOOL_SETS or "" in options.values() or not address.is_on():
        return False
    # Nothing here needs an orderly end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    pipe = of_this_process()
    with suppress(OSError):
        if _share(pipe, board, tools, "--channel" in words):
            if pipe.seat:
                pipe.seat.leave()
            return True
    return False


def _share(pipe: Pipe, board: str | None, tools: str, channel: bool) -> bool:
    folder = os.getcwd()
    project = address.project(board, folder)
    pipe.take_seat(project.root)
    tries = 0
    while tries < _TRIES:
        # Anew each time, since the code may have been upgraded meanwhile.
        name, began = address.name(project.board), time.monotonic()
        if pipe.seat and pipe.location is None:
            # A client sends its first hook early.
            pipe.seat.point_to(name)
        if (reached := starting.reach_or_start(name)) is None:
            return False
        with reached.connection as connection:
            greeting = pipe.greeting(board, folder, tools, channel)
            ending = pipe.run(connection.fileno(), connection.fileno(), greeting, reached.is_frozen)
        if ending == "frozen":
            reached.end()
        if ending == "declined":
            return False
        if ending == "done" or not pipe.has_input:
            return True
        tries = tries + 1 if time.monotonic() - began < _STEADY_S else 0
    return False
