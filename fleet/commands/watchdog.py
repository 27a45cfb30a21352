"""A small process that outlives a killed runner, to end the commands that it left running.

It reads a line for each command that starts (TICKET PID) or has ended (TICKET). Its input ends when the
runner does.
"""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from tallyboard.fleet.commands.process_tree import POLL_S, Family

Tell = Callable[[str], None]

_CURRENT: ContextVar[Tell | None] = ContextVar("watchdog", default=None)


@contextmanager
def running(grace_s: float, locks: Sequence[int] = ()) -> Iterator[Tell]:
    """It shares `locks`, so that no new runner takes a slot whose command is still running."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(grace_s)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=locks,
        start_new_session=True,
    ) as process:

        def tell(line: str) -> None:
            with suppress(BrokenPipeError):
                if process.stdin:
                    process.stdin.write(f"{line}\n".encode())

        token = _CURRENT.set(tell)
        try:
            yield tell
        finally:
            _CURRENT.reset(token)


@contextmanager
def current(grace_s: float) -> Iterator[Tell]:
    """The one that the caller runs under, or else one for this block."""
    if tell := _CURRENT.get():
        yield tell
    else:
        with running(grace_s) as tell:
            yield tell


def _watch(grace_s: float) -> None:
    leaders: dict[str, int] = {}
    for ticket, *pid in map(str.split, sys.stdin):
        if pid:
            leaders[ticket] = int(pid[0])
        else:
            leaders.pop(ticket, None)
    families = [family for family in map(Family, leaders.values()) if family.signal(signal.SIGTERM)]
    give_up_at = time.monotonic() + grace_s
    while families and time.monotonic() < give_up_at:
        time.sleep(POLL_S)
        families = [family for family in families if family.groups()]
    for family in families:
        family.signal(signal.SIGKILL)


if __name__ == "__main__":
    _watch(float(sys.argv[1]))
