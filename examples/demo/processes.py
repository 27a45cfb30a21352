"""Starting programs, and making sure that none outlives the demo."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from narration import Failure

TALLYBOARD = Path(sys.executable).with_name("tallyboard")

_GRACE_S = 5


class Ran(NamedTuple):
    status: int | None
    out: str
    err: str


@asynccontextmanager
async def started(*command: str | Path, env: Mapping[str, str] | None = None) -> AsyncIterator[Process]:
    # In its own session, so that Ctrl-C reaches only the demo, which then stops each in order.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, start_new_session=True
    )
    try:
        yield process
    finally:
        await stop(process)


async def stop(process: Process) -> None:
    """Also waits for its children, which hold its standard error open."""
    for end in (process.terminate, process.kill):
        with suppress(ProcessLookupError):
            end()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _GRACE_S)
            return


async def next_line(process: Process, name: str) -> str:
    assert process.stdout is not None
    if line := await process.stdout.readline():
        return line.decode()
    _, err = await process.communicate()
    raise Failure(f"{name} ended early, with status {process.returncode}.\n{err.decode()}")


async def attempt(*arguments: str | Path) -> Ran:
    """Runs a `tallyboard` command that may fail."""
    async with started(TALLYBOARD, *arguments) as process:
        out, err = await process.communicate()
    return Ran(process.returncode, out.decode().strip(), err.decode().strip())


async def tallyboard(*arguments: str | Path) -> str:
    """Runs a `tallyboard` command that must succeed, and gives its output."""
    ran = await attempt(*arguments)
    if ran.status != 0:
        raise Failure(f"`tallyboard {arguments[0]}` ended with status {ran.status}.\n{ran.out}{ran.err}")
    return ran.out
