"""Finding a client's `tallyboard mcp` by its seat, and asking the process that serves it.

Hooks load this, so it imports little.
"""

import json
import os
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tallyboard.fleet.clients.processes import Process, is_running

# The endings of a seat's file and of a socket.
RECORD, SOCKET = ".seat", ".sock"
MESSAGE_BYTES = 4 * 2**20
# Within the time that clients are told to give a hook.
ANSWER_WAIT_S = 9.0
_POLL_S = 0.05

# How well a server knows a conversation: it serves others, serves none yet, has had its hooks, or its calls.
TAKEN, UNUSED, HOOKED, CALLED = range(4)

# macOS allows 104 with the closing zero, and Linux 108.
_ADDRESS_BYTES = 103


class HookSocket(NamedTuple):
    # The key of its client's process, a dot, and which of that client's seats it is.
    name: str
    # The keys of the client's process and of that one's family.
    family: list[str]
    # The top of the project that it serves.
    root: str
    # The name of the socket that answers for it.
    socket: str
    # The key of its `tallyboard mcp`, once that has been served.
    holder: str = ""


def folder() -> str:
    """Not by TMPDIR or XDG variables, since clients give hooks and servers different environments."""
    path = os.environ.get("TALLYBOARD_SEATS") or f"/tmp/tallyboard-{os.geteuid()}"
    os.makedirs(path, mode=0o700, exist_ok=True)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(
            f"{path} is not a folder that only you can use. Remove it, or name another in TALLYBOARD_SEATS."
        )
    return path


@contextmanager
def address(name: str) -> Iterator[str]:
    """Where a server listens, in few enough bytes for a socket."""
    path = os.path.join(folder(), name + SOCKET)
    if len(os.fsencode(path)) <= _ADDRESS_BYTES or not os.path.isdir("/proc/self/fd"):
        yield path
        return
    descriptor = os.open(folder(), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}{SOCKET}"
    finally:
        os.close(descriptor)


def generated_name(client: str, number: int = 1) -> str:
    """The same for a client's hooks and its server, whichever starts first."""
    return "agent-" + short_hash(os.uname().nodename, client, str(number))[:6]


def short_hash(*parts: str) -> str:
    import hashlib

    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def every(prefix: str = "") -> list[HookSocket]:
    """Some may be left by processes that were killed. Those do not answer."""
    path, found = folder(), []
    for entry in sorted(os.listdir(path)):
        if entry.startswith(prefix) and entry.endswith(RECORD):
            with suppress(OSError, ValueError, TypeError), open(os.path.join(path, entry), "rb") as file:
                found.append(HookSocket(*json.load(file)))
    return found


def of_client(client: Process) -> list[HookSocket]:
    """Those that it started, or else those that it started through a launcher not known as one."""
    own = every(f"{client.key}.")
    return own if own or not client.is_known_client else [one for one in every() if client.key in one.family]


def of_editor(family: list[Process], within: str) -> list[HookSocket]:
    """Cursor runs hooks, shells and servers from different processes of one application."""
    keys = {process.key for process in family if "cursor" in "".join(process.words[:1]).lower()}
    return [server for server in every() if keys.intersection(server.family) and serves(server, within)]


def serves(server: HookSocket, path: str) -> bool:
    """Also if `path` is a worktree of the project that lies outside it, as Cursor's do."""
    folders = [path]
    with suppress(OSError, ValueError), open(os.path.join(path, ".git"), "rb") as link:
        folders.append(os.path.join(path, os.fsdecode(link.readline()).strip().removeprefix("gitdir: ")))
    return any((os.path.realpath(one) + "/").startswith(server.root.rstrip("/") + "/") for one in folders)


def ask(server: HookSocket, question: str, **details: Any) -> dict[str, Any] | None:
    """None if nobody is there. An empty answer if it is there and fails.

    A `tallyboard mcp` that is between two shared processes is waited for, as only it knows its agents.
    """
    line = json.dumps({"question": question, "seat": server.name, **details}).encode() + b"\n"
    deadline = time.monotonic() + ANSWER_WAIT_S
    while (left_s := deadline - time.monotonic()) > 0:
        try:
            return _exchange(server.socket, line, left_s)
        except (ConnectionError, FileNotFoundError):
            if not is_running(server.holder):
                return None
        except (OSError, ValueError, TypeError):
            return {}
        time.sleep(_POLL_S)
        if not (found := every(server.name + RECORD)):
            return None
        (server,) = found
    return {}


def _exchange(name: str, line: bytes, wait_s: float) -> dict[str, Any] | None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(wait_s)
        try:
            with address(name) as where:
                connection.connect(where)
        except (ConnectionError, FileNotFoundError):
            raise
        except OSError:
            return None
        connection.sendall(line)
        with connection.makefile("rb") as stream:
            # A process that is being killed still takes connections for a moment.
            if not (answer := stream.readline(MESSAGE_BYTES)):
                raise ConnectionResetError
        return dict(json.loads(answer))


class Choice(NamedTuple):
    """The sockets that are likeliest to serve a conversation, and the names in use at the others."""

    likeliest: list[HookSocket]
    sure: bool
    kin: list[str]


def choose(servers: list[HookSocket], **about: Any) -> Choice:
    """Codex starts a server for each conversation and helper, so a client may have several sockets."""
    if len(servers) < 2:
        return Choice(servers, True, [])
    answers = [
        (server, answer) for server in servers if "familiar" in (answer := ask(server, "know", **about) or {})
    ]
    best = max((answer["familiar"] for _, answer in answers), default=0)
    likeliest = [server for server, answer in answers if answer["familiar"] == best]
    sure = len(answers) == 1 or (len(likeliest) == 1 and best == CALLED)
    return Choice(likeliest, sure, [name for _, answer in answers for name in answer["names"]])
