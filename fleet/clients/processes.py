"""The processes above this one, and which of them is a client. Hooks load this, so it imports little."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

_MOST_ANCESTORS = 64
_PS_TIMEOUT_S = 3

_SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "nu", "pwsh"})
# These stay as the parent of what they run.
_LAUNCHERS = frozenset(
    {"uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pixi", "conda", "mamba", "micromamba", "mise", "npm"}
    | {"npx", "env", "timeout", "time", "op", "doppler", "disclaimer"}
)
_TERMINALS = ("tmux", "screen", "sshd", "login", "zellij", "mosh-server", "systemd", "init", "launchd")
_CLIENTS = frozenset({"claude", "codex", "opencode", "cursor-agent", "gemini", "copilot", "pi"})
_INTERPRETERS = ("python", "node", "bun")


class Process(NamedTuple):
    pid: int
    parent: int
    # Tells it from a later process with the same id.
    started: str
    words: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"{self.pid}-{self.started}"

    @property
    def program(self) -> str:
        """For an interpreter, the script that it runs."""
        names = [os.path.basename(word).strip("-.:").lower() for word in self.words if word[:2] != "--"]
        is_script = len(names) > 1 and names[0].startswith(_INTERPRETERS)
        return names[is_script].partition(".")[0] if names else ""

    @property
    def is_terminal(self) -> bool:
        """Whether what runs under it was typed: a terminal, or a shell with no command or script."""
        if self.program not in _SHELLS:
            return self.program in _TERMINALS
        words = self.words[1:]
        # Editors start their terminals' shells with a file of their own.
        values = {at + 1 for at, word in enumerate(words) if word in ("--init-file", "--rcfile")}
        values |= {at + 1 for at, word in enumerate(words) if word in ("--init-command", "-C", "-o")}
        return all(word.startswith("-") or at in values for at, word in enumerate(words))

    @property
    def is_go_between(self) -> bool:
        return self.program in _SHELLS or self.program in _LAUNCHERS

    @property
    def is_known_client(self) -> bool:
        return self.program in _CLIENTS


def ancestors() -> Iterator[Process]:
    """The nearest first."""
    look, pid = _source(), os.getppid()
    for _ in range(_MOST_ANCESTORS):
        if (process := look(pid)) is None:
            return
        yield process
        pid = process.parent


def family(above: Iterator[Process]) -> list[Process]:
    """The client that started this process, then its own ancestors up to a shell, terminal or known client.

    Empty for a process that a person started.
    """
    found: list[Process] = []
    for process in above:
        if process.is_terminal or (found and process.program in _SHELLS):
            break
        if found or not process.is_go_between:
            found.append(process)
        # A client may have been started by another, with no shell between.
        if process.is_known_client:
            break
    return found


def key_of(pid: int) -> str:
    """Empty if there is no such process."""
    process = _source()(pid)
    return process.key if process else ""


def is_running(key: str) -> bool:
    pid = key.partition("-")[0]
    return pid.isdecimal() and key_of(int(pid)) == key


def _source() -> Callable[[int], Process | None]:
    return from_proc if os.path.exists("/proc/self/stat") else from_ps().get


def from_proc(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat, open(f"/proc/{pid}/cmdline", "rb") as line:
            # The program's name comes before these, and may hold anything.
            fields = stat.read().rpartition(b")")[2].split()
            words = os.fsdecode(line.read(4096)).rstrip("\0").split("\0")
        # It has ended, and its parent has yet to notice.
        if fields[0] == b"Z":
            return None
        # A program that sets its own title puts all of it in the first word.
        if len(words) == 1 and not words[0].startswith("/"):
            words = words[0].split()
        return Process(pid, int(fields[1]), fields[19].decode(), tuple(words))
    except (OSError, IndexError, ValueError):
        return None


def from_ps() -> dict[int, Process]:
    import subprocess

    # The same start must read the same for every process that asks.
    environment = {"PATH": "/bin:/usr/bin", "LC_ALL": "C", "TZ": "UTC"}
    line = ["ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "lstart=", "-o", "args="]
    try:
        listing = subprocess.run(line, env=environment, capture_output=True, timeout=_PS_TIMEOUT_S).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    rows = [os.fsdecode(row).split() for row in listing.splitlines()]
    return {
        int(row[0]): Process(int(row[0]), int(row[1]), "".join(row[3:7]).replace(":", ""), tuple(row[7:]))
        for row in rows
        if len(row) > 7 and row[0].isdecimal() and row[1].isdecimal() and row[-1] != "<defunct>"
    }
