"""One run of a command. It reads and writes files, so that no pipe can fill and no memory is used."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from tallyboard.fleet.commands.process_tree import POLL_S, Family
from tallyboard.fleet.commands.watchdog import Tell
from tallyboard.fleet.environment import without_secrets

_TICKETS = count()


class Process:
    def __init__(self, child: asyncio.subprocess.Process, forget: Callable[[], None]) -> None:
        self._child = child
        self._forget = forget

    @classmethod
    async def start(
        cls,
        words: Sequence[str],
        given: str,
        folder: Path,
        environment: Mapping[str, str],
        logs: Sequence[Path],
        tell: Tell,
    ) -> "Process":
        """`logs` is a file for each of the two streams, or one for both."""
        logs[0].parent.mkdir(parents=True, exist_ok=True)
        ticket = str(next(_TICKETS))

        def enrol() -> None:
            """In the child, before its program runs, so that no kill of the runner can come between."""
            # A watchdog that has gone must not take the command with it.
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            tell(f"{ticket} {os.getpid()}")
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)

        with (
            tempfile.TemporaryFile(dir=logs[0].parent) as stdin,
            open(logs[0], "wb") as stdout,
            open(logs[-1], "wb") as stderr,
        ):
            stdin.write(given.encode())
            stdin.seek(0)
            starting = asyncio.create_subprocess_exec(
                *words,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr if len(logs) > 1 else stdout,
                cwd=folder,
                env={**without_secrets(environment), "PWD": str(folder)},
                # Away from the terminal, so that Ctrl-C reaches the runner alone.
                start_new_session=True,
                preexec_fn=enrol,
            )
            try:
                return cls(await starting, partial(tell, ticket))
            except OSError:
                tell(ticket)
                raise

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
        self._forget()
        return status
