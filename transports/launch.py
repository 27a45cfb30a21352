"""Where the `tallyboard` command starts. Installed launchers run this module by its name."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import Any

# More than an everyday command makes in all.
_OBJECTS_BEFORE_COLLECTING = 100_000


def _put_off_the_first_collection() -> None:
    """The command's own imports are still to come. One that goes on for long then collects as usual."""
    usual = gc.get_threshold()

    def resume(phase: str, details: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(resume)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.callbacks.append(resume)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    gc.enable()


def _leave(codes: list[int]) -> None:
    """Without taking every module apart, which is a twentieth of a command's time."""
    if codes:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(codes[0])


def _open_closed_streams() -> None:
    """As after `>&-`. Else the next file that is opened would take the number, and get what is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            os.set_inheritable(null := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(null, mode, errors="backslashreplace", closefd=False))


def main() -> None:
    # Before any import that needs Unix's locks or sockets.
    if sys.platform == "win32":
        sys.exit(
            "tallyboard: it does not run on Windows itself. Install WSL with `wsl --install`, "
            "and install Tallyboard and your coding agents there."
        )
    _open_closed_streams()
    words = sys.argv[1:]
    # Imports make many objects and next to no garbage.
    gc.disable()
    # A hook runs around every tool call, and the rest of the command takes most of a second to import.
    if words[:1] == ["hook"] and len(words) > 1 and not {"-h", "--help"} & set(words):
        from tallyboard.fleet.clients.hooks import events
        from tallyboard.fleet.clients.hooks.main import main as hook

        if words[1] in events.EVENTS:
            hook(words[1], words[2:], _ask_shared)
            with suppress(OSError):
                sys.stderr.flush()
            # All is written and closed, and the client would wait while Python took its modules apart.
            os._exit(0)

    if words[:1] == ["mcp"]:
        from tallyboard.transports.shared import thin

        gc.enable()
        if thin.serve(words[1:]):
            os._exit(0)

    codes: list[int] = []
    # First, so that it runs last: after all threads have ended, and after every other handler.
    atexit.register(_leave, codes)
    from tallyboard.transports import cli

    _put_off_the_first_collection()
    try:
        cli.main()
    except SystemExit as ending:
        if isinstance(ending.code, int):
            codes.append(ending.code)
        raise


def _ask_shared(request: Any, client: str, board: str | None) -> dict[str, Any] | None:
    from tallyboard.transports.shared import asking

    return asking.for_hook(request, client, board)


if __name__ == "__main__":
    main()
