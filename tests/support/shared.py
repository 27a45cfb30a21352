"""Real `tallyboard mcp` processes, and the shared ones that they start."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from tallyboard.transports.shared import address

TALLYBOARD = (sys.executable, "-P", "-m", "tallyboard.transports.launch")
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}


def sockets(folder=None, kind=address.PREFIX):
    return [*Path(folder or os.environ["TALLYBOARD_SEATS"]).glob(f"{kind}*.sock")]


@contextmanager
def connected(path):
    with socket.socket(socket.AF_UNIX) as connection:
        # The whole path may be too long for a socket.
        near = os.open(path.parent, os.O_RDONLY)
        try:
            connection.connect(f"/proc/self/fd/{near}/{path.name}" if psutil.LINUX else str(path))
        finally:
            os.close(near)
        yield connection


def running(folder=None, kind=address.PREFIX):
    """The shared processes that listen in a test's own folder of sockets."""
    found = []
    for path in sockets(folder, kind):
        with suppress(OSError, psutil.Error), connected(path) as connection:
            found.append(psutil.Process(address.peer(connection)))
    return found


def answer_to(*pieces):
    """All that the test's one shared process says to a caller, up to its hanging up."""
    (path,) = sockets()
    heard = b""
    with connected(path) as connection, suppress(ConnectionError):
        connection.settimeout(60)
        for piece in pieces:
            connection.sendall(piece)
        connection.shutdown(socket.SHUT_WR)
        while more := connection.recv(2**16):
            heard += more
    return heard


def end_all(folder):
    for process in running(folder, address.OWN_PREFIX):
        with suppress(psutil.Error):
            process.kill()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def run(*words, given="", cwd=None, **env):
    line = [*TALLYBOARD, *words]
    done = subprocess.run(line, input=given, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


class Agent:
    """`await agent.claim_task(id="a")` gives the reply's first line. A call is sent when it is made."""

    def __init__(self, process):
        self.process = process
        self._ids, self._waiting = count(), {}

    def __getattr__(self, tool):
        if tool.startswith("_"):
            raise AttributeError(tool)

        async def head(reply):
            return json.loads((await reply)["content"][0]["text"].partition("\n")[0])

        def call(_meta=None, **arguments):
            return head(self.request("tools/call", name=tool, arguments=arguments, _meta=_meta or {}))

        return call

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method, **params):
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, method=method, params=params)
        return self._waiting[number]

    async def listen(self):
        """A second answer to a request, or one to none, fails the test."""
        # A process that is killed may leave half a line.
        while (line := await self.process.stdout.readline()).endswith(b"\n"):
            reply = json.loads(line)
            self._waiting.pop(reply["id"]).set_result(reply.get("result") or reply)
        for waiting in self._waiting.values():
            waiting.done() or waiting.set_exception(EOFError(await self.process.stderr.read()))

    async def leave(self):
        self.process.stdin.close()
        return await self.process.wait()


@asynccontextmanager
async def agent(*options, cwd=None, before=(), handshake=True, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        *before, *TALLYBOARD, "mcp", *options, cwd=cwd, env=os.environ | env, start_new_session=True, **pipes
    )
    one = Agent(process)
    listening = asyncio.create_task(one.listen())
    try:
        if handshake:
            await one.request("initialize", **_HELLO)
            one.send(method="notifications/initialized")
        yield one
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await listening
        await process.wait()
