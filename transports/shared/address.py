"""Which shared process a caller may use: the one with its board, its code and its environment."""

import os
import resource
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tallyboard.fleet.clients.hooks import socket_client

# A process has a socket for newcomers, which passes to its successor, and one of its own for hooks.
PREFIX, OWN_PREFIX = "shared-", "served-"

# Callers that differ in these get different processes.
_OF_THE_PROCESS = (
    *("HOME", "TZ", "TMPDIR", "SQLITE_TMPDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "REQUESTS_CA_BUNDLE"),
    *("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
)
_PREFIXES = ("TALLYBOARD_", "PG", "KRB5", "AWS_", "SSL_CERT_", "OPENSSL_")
# A serving process reads them from each connection, or not at all.
_OF_A_CALLER = (
    *("TOKEN", "AGENT", "TASK_ID", "BOARD", "SHARE", "DETECT", "CONVERSATION", "GUARD", "NOTIFY_URLS"),
    *("FENCE", "ATTEMPT", "BASE", "BRANCH", "SLOT", "GATE", "PORT"),
)
# Passed on, though they do not decide. Git is found by each caller's own PATH.
_INCIDENTAL = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "USER", "LOGNAME", "PYTHONDONTWRITEBYTECODE")
# The endings of variables that name a file or a folder.
_PATHS = (
    "_HOME",
    "_FILE",
    "PASSFILE",
    "SERVICEFILE",
    "DIR",
    "_BUNDLE",
    "_SEATS",
    "SSLCERT",
    "SSLROOTCERT",
    "SSLCRL",
    "SSLKEY",
)
# Clients set these in their sandboxes. On macOS nothing else tells of one.
_SANDBOXES = ("CODEX_SANDBOX", "SANDBOX", "SANDBOX_RUNTIME", "CURSOR_SANDBOX", "APP_SANDBOX_CONTAINER_ID")
_RIGHTS = ("Uid:", "Gid:", "Groups:", "CapEff:", "NoNewPrivs:", "Seccomp")
_LAYERS = ("kernel", "projections", "policies", "board", "fleet", "transports")


class Project(NamedTuple):
    """A guess that spares importing `locate`. The process checks it, so a wrong one costs only time."""

    board: str
    root: str


def is_on() -> bool:
    is_off = os.environ.get("TALLYBOARD_SHARE", "").lower() in ("off", "0", "false", "no")
    return not (is_off or any(map(os.environ.get, _SANDBOXES)))


def project(given: str | None, folder: str) -> Project:
    found = _project_around(folder)
    if not given:
        return found
    is_url = "://" in given
    return found._replace(board=given if is_url else os.path.realpath(os.path.expanduser(given)))


def _project_around(folder: str) -> Project:
    folders = [folder]
    while (above := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(above)
    for root in folders:
        git = os.path.join(root, ".git")
        git = os.path.join(root, _text(git).removeprefix("gitdir: ") or git)
        if _text(f"{git}/HEAD"):
            return Project(os.path.realpath(os.path.join(git, _text(f"{git}/commondir"), "tallyboard")), root)
    root = next((one for one in folders if os.path.isdir(f"{one}/.tallyboard")), folder)
    return Project(os.path.join(root, ".tallyboard"), root)


def _text(path: str) -> str:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return os.fsdecode(file.read(2**16)).strip()
    return ""


def prefix(board: str) -> str:
    """That of all the board's sockets."""
    return f"{PREFIX}{socket_client.short_hash(board)[:16]}-"


def running(board: str, kind: str = PREFIX) -> list[str]:
    """The names of the board's sockets, for any environment. A killed process leaves its own behind."""
    start = kind + prefix(board).removeprefix(PREFIX)
    names = (entry.rpartition(".") for entry in sorted(os.listdir(socket_client.folder())))
    return [name for name, dot, end in names if name.startswith(start) and dot + end == socket_client.SOCKET]


def own_name(shared_name: str) -> str:
    board = shared_name.split("-")[1]
    return f"{OWN_PREFIX}{board}-{os.urandom(8).hex()}"


def name(board: str) -> str:
    mask = os.umask(0o077)
    os.umask(mask)
    limits = [resource.getrlimit(kind) for kind in (resource.RLIMIT_FSIZE, resource.RLIMIT_AS)]
    manner = (mask, limits, os.getpriority(os.PRIO_PROCESS, 0), sys.getfilesystemencoding())
    facts = (sorted(_deciding_variables().items()), manner, _confinement("self"), sorted(_code()))
    return prefix(board) + socket_client.short_hash(repr(facts))[:16]


def process_variables() -> dict[str, str]:
    incidental = {name: os.environ[name] for name in _INCIDENTAL if name in os.environ}
    return incidental | _deciding_variables()


def _deciding_variables() -> dict[str, str]:
    found = {
        name: value
        for name, value in os.environ.items()
        if name in _OF_THE_PROCESS or name.startswith(_PREFIXES) or name.lower().endswith("_proxy")
        if name.removeprefix("TALLYBOARD_") not in _OF_A_CALLER
    }
    # The process has another current folder.
    for name, value in found.items():
        # PGSSLROOTCERT may be the word `system`, and SSL_CERT_DIR a list.
        if name.endswith(_PATHS) and value not in ("", "system") and os.pathsep not in value:
            found[name] = os.path.abspath(os.path.expanduser(value))
    if (paths := os.environ.get("PYTHONPATH")) and not sys.flags.ignore_environment:
        found["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return found


def _code() -> Iterator[str]:
    """Changes when any package is installed, and when Tallyboard's own source is edited in place."""
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    yield f"{sys.prefix} {sys.version} {package}"
    for folder in sys.path[0 if sys.flags.safe_path else 1 :]:
        with suppress(OSError):
            yield from (_stamp(one) for one in os.scandir(folder) if one.name.endswith("-info"))
    if os.path.basename(os.path.dirname(package)) not in ("site-packages", "dist-packages"):
        for layer in _LAYERS:
            yield from _sources(os.path.join(package, layer))


def _sources(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".md")):
            yield _stamp(entry)
        elif entry.name not in ("__pycache__", "static") and entry.is_dir():
            yield from _sources(entry.path)


def _stamp(entry: os.DirEntry[str]) -> str:
    return f"{entry.path} {entry.stat().st_mtime_ns}"


def _confinement(pid: int | str) -> list[object]:
    """What Linux lets a process see and do. Landlock shows by refusing to tell of a process outside it."""
    if sys.platform != "linux":
        return [os.getegid(), os.getgroups()]
    spaces = [os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("mnt", "net", "pid", "user", "uts")]
    rights = [line for line in _text(f"/proc/{pid}/status").splitlines() if line.startswith(_RIGHTS)]
    root = os.stat(f"/proc/{pid}/root")
    return [spaces, rights, _text(f"/proc/{pid}/attr/current"), root.st_dev, root.st_ino]


def peer(connection: socket.socket) -> int:
    """The id of the process at the other end. Raises PermissionError for another user's."""
    if sys.platform == "linux":
        pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        # macOS's LOCAL_PEERCRED and LOCAL_PEERPID, which Python does not name.
        _, user = struct.unpack_from("II", connection.getsockopt(0, 1, 76))
        pid = connection.getsockopt(0, 2)
    if user != os.geteuid():
        raise PermissionError("another user's process is at the other end")
    return int(pid)


def require_alike(pid: int) -> None:
    """Both ends ask, so that nobody gets more rights or other files by way of the socket."""
    if _confinement(pid) != _confinement("self"):
        raise PermissionError("the process at the other end is in another sandbox")
