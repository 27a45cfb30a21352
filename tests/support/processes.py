"""The real command in processes of its own."""

import asyncio
import ctypes
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

ROOT = str(Path(__file__).parents[2])

_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2


def environment(**more):
    return {**os.environ, "PYTHONPATH": ROOT, **more}


def command_line(clock, *arguments, module="clocked_cli"):
    """`clock` is a FileClock."""
    return [sys.executable, "-m", f"tests.support.{module}", clock.path, *map(str, arguments)]


@asynccontextmanager
async def started(clock, *arguments, module="clocked_cli", **env):
    # A shell's background job ignores interrupts, and so would its children.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    line = command_line(clock, *arguments, module=module)
    process = await asyncio.create_subprocess_exec(*line, env=environment(**env), **pipes)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def next_line(process):
    async with asyncio.timeout(60):
        line = await process.stdout.readline()
        assert line, await process.stderr.read()
    return line.decode().removesuffix("\n")


def all_at_once(commands, unprivileged=False):
    """Runs each list of arguments in its own process. Gives the exit code and output of each."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.forked_cli"],
        input=json.dumps({"commands": commands, "unprivileged": unprivileged}),
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def give_up_root():
    """Makes permissions bind root's writes, in this thread and those that it starts.

    Another user could not import from a clone or a Python that lies in a folder of root's. So this drops
    Linux's capabilities instead, except the one to read anything.
    """
    if os.geteuid() == 0:
        libc = ctypes.CDLL(None, use_errno=True)
        header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
        assert libc.capget(header, sets) == 0, os.strerror(ctypes.get_errno())
        kept = sets[0] & _CAP_DAC_READ_SEARCH
        assert libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)) == 0, os.strerror(ctypes.get_errno())
