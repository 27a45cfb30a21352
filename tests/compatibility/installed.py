"""An installation that pip makes from a git URL, in a home of its own, and the clients' view of it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tomllib
from contextlib import asynccontextmanager, suppress

from tests.support.processes import ROOT
from tests.support.shared import Agent

_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


async def run(*line, cwd, env=None, given="", status=0):
    """Gives what it printed. With a `status` other than 0, on both streams."""
    process = await asyncio.create_subprocess_exec(*line, cwd=cwd, env=env, **_PIPES)
    out, err = (said.decode() for said in await process.communicate(given.encode()))
    assert (process.returncode, "Traceback" in err) == (status, False), f"{line}\n{out}{err}"
    return out + err if status else out


class Installation:
    def __init__(self, folder):
        self.home, self.source, self.venv = (folder / name for name in ("home", "source", "venv"))
        self.home.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.venv}/bin:{os.environ['PATH']}",
            "TALLYBOARD_SEATS": os.environ["TALLYBOARD_SEATS"],
            # The test may itself run in an agent's shell.
            "TALLYBOARD_DETECT": "off",
        }

    async def create(self):
        await run(sys.executable, "-m", "venv", "--without-pip", self.venv, cwd=self.home)
        await run("git", "clone", "--quiet", "--no-checkout", ROOT, self.source, cwd=self.home)

    async def install(self, commit, *options):
        """The URL stays the same, and its branch moves."""
        await run("git", "checkout", "--quiet", "-B", "released", commit, cwd=self.source)
        # An older pip takes no named requirement whose URL lacks a host.
        wanted = f"tallyboard[postgres] @ git+{self.source.as_uri().replace('///', '//localhost/', 1)}"
        await self.pip(*options, "--constraint", self.source / "constraints.txt", wanted)

    async def pip(self, *arguments):
        # With the caller's own settings for pip. Compiling every library would take longer than all the rest.
        pip = (sys.executable, "-m", "pip", "--python", self.venv / "bin/python")
        await run(*pip, "install", "--quiet", "--no-compile", *arguments, cwd=self.home)


class Project:
    def __init__(self, installation, folder, board=None):
        self.folder, self.home, self._env = folder, installation.home, installation.env
        # Clients are not told: they must find it from what `install` wrote.
        self._board = {"TALLYBOARD_BOARD": board} if board else {}
        folder.mkdir()

    async def run(self, *line, given="", status=0, **env):
        return await run(*line, cwd=self.folder, env=self._env | env, given=given, status=status)

    async def cli(self, *words, status=0, **env):
        return await self.run("tallyboard", *words, status=status, **self._board | env)

    @asynccontextmanager
    async def started(self, *line, is_client=False):
        env = self._env if is_client else self._env | self._board
        process = await asyncio.create_subprocess_exec(
            *line, cwd=self.folder, env=env, start_new_session=True, **_PIPES
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()

    @asynccontextmanager
    async def agent(self, server):
        async with self.started(*server, is_client=True) as process:
            one = Agent(process)
            listening = asyncio.create_task(one.listen())
            try:
                await one.request("initialize", **_HELLO)
                one.send(method="notifications/initialized")
                yield one
            finally:
                listening.cancel()
                await asyncio.wait([listening])


def server_in(path):
    """The command line of the MCP server in a client's settings."""
    settings = (tomllib if path.suffix == ".toml" else json).loads(path.read_text())
    entry = next(settings[key] for key in ("mcpServers", "mcp_servers", "mcp") if key in settings)[
        "tallyboard"
    ]
    return entry["command"] if isinstance(entry["command"], list) else [entry["command"], *entry["args"]]


_LOAD_PLUG_IN = """
const plugin = await import("data:text/javascript," + encodeURIComponent(process.argv[1]));
const hooks = await (plugin.Tallyboard ?? plugin.default.server)({ client: {}, directory: process.cwd() });
const edit = JSON.parse(process.argv[2]);
await hooks["tool.execute.before"](edit, edit).catch((error) => console.log("deny:", error.message));
"""


def edit_hook_in(path, event):
    """The command line that a client runs before an edit, with the event on its standard input."""
    if path.suffix == ".js":
        node = 'exec node --input-type=module --eval "$0" -- "$1" "$(cat)"'
        return ["sh", "-c", node, _LOAD_PLUG_IN, path.read_text()]
    entry = json.loads(path.read_text())["hooks"][event][0]
    entry = entry.get("hooks", [entry])[0]
    return ["sh", "-c", entry.get("command") or entry["bash"]]
