"""The real command in processes of its own."""

import asyncio
import json
import os
import pwd
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

ROOT = str(Path(__file__).parents[2])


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


def hand_over(folder):
    """Makes a folder the property of whoever `give_up_root` becomes."""
    if os.geteuid() == 0:
        for path in (folder, *Path(folder).rglob("*")):
            os.chown(path, pwd.getpwnam("nobody").pw_uid, -1)


def give_up_root():
    """Permissions do not bind root."""
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)
