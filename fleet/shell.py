"""Running a shell string that the person gave, such as a check."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tallyboard.fleet import git
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.commands.process import Process

# What a shell exits with when it cannot run, or cannot find, a program.
CANNOT_RUN = (126, 127)
_GRACE_S = 2


class Result(NamedTuple):
    status: int
    seconds: float
    timed_out: bool = False
    could_not_start: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def verdict(self) -> str:
        """It goes on from the command's name."""
        if self.timed_out:
            return f"timed out after {self.seconds:.0f} s"
        return "could not start" if self.could_not_start else f"exited with {self.status}"


async def run(
    command: str,
    folder: Path,
    log: Path,
    timeout_s: float | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> Result:
    """Both streams go to `log`. A cancel ends the command, and so does our own death."""
    began, environment = time.monotonic(), {**git.environment(), **(env or {})}
    with watchdog.current(_GRACE_S) as tell:
        try:
            # Without -e, only the last line of a check could fail it.
            words = ["/bin/sh", "-e", "-c", command]
            process = await Process.start(words, stdin, folder, environment, [log], tell)
        except OSError as error:
            log.write_text(f"{error}\n", errors="replace")
            return Result(CANNOT_RUN[-1], 0, could_not_start=True)
        timed_out = False
        try:
            await asyncio.wait_for(process.wait(), timeout_s)
        except TimeoutError:
            timed_out = True
        finally:
            seconds = round(time.monotonic() - began, 3)
            status = await process.end(_GRACE_S, asyncio.Event())
    return Result(status, seconds, timed_out, status in CANNOT_RUN and not timed_out)


def tail(log: Path, most_bytes: int = 600) -> str:
    """The end of a log."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - most_bytes))
        return file.read().decode(errors="replace").strip()
