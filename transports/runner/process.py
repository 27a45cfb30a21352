"""One run of the command. It reads and writes files, so that no pipe can fill and no memory is used."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tallyboard.transports.runner.groups import POLL_S, Family
from tallyboard.transports.runner.job import Job
from tallyboard.transports.runner.warden import Tell

STREAMS = ("stdout", "stderr")


class Process:
    def __init__(self, child: asyncio.subprocess.Process, tell: Tell) -> None:
        self._child = child
        self._tell = tell
        tell(f"+{child.pid}")

    @classmethod
    async def start(
        cls, job: Job, given: str, folder: Path, environment: Mapping[str, str], logs: Path, tell: Tell
    ) -> "Process":
        logs.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryFile(dir=logs) as stdin,
            open(logs / STREAMS[0], "wb") as stdout,
            open(logs / STREAMS[1], "wb") as stderr,
        ):
            stdin.write(given.encode())
            stdin.seek(0)
            child = await asyncio.create_subprocess_exec(
                job.program,
                *job.command[1:],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env={**os.environ, "PWD": str(folder), **environment},
                # Away from the terminal, so that Ctrl-C reaches the runner alone.
                start_new_session=True,
            )
        return cls(child, tell)

    async def wait(self) -> int:
        return await self._child.wait()

    async def end(self, grace_s: float, hurry: asyncio.Event) -> int:
        """Ends whatever is left of it, also after the command itself has exited. Gives its exit status."""
        family, loop = Family(self._child.pid), asyncio.get_running_loop()
        if family.signal(signal.SIGTERM):
            # A stopped process would not see that.
            family.signal(signal.SIGCONT)
            give_up_at = loop.time() + grace_s
            while family.groups() and loop.time() < give_up_at and not hurry.is_set():
                await asyncio.sleep(POLL_S)
            family.signal(signal.SIGKILL)
        status = await self._child.wait()
        self._tell(f"-{self._child.pid}")
        return status
