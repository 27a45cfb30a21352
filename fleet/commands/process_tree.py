"""A command's processes: its own group, and the groups that its descendants have made."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

POLL_S = 0.05


class _Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int


def _processes() -> Iterator[_Process]:
    """Without zombies, which in a container nobody may ever collect."""
    import psutil

    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            with process.oneshot():
                # To getpgid and getsid, 0 means the caller.
                if pid and process.status() != psutil.STATUS_ZOMBIE:
                    yield _Process(pid, process.ppid(), os.getpgid(pid), os.getsid(pid))


def _send(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class Family:
    """All that stems from `leader`, which began a session of its own."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._sessions = {leader}

    def groups(self) -> set[int]:
        """Those that still have a process. A session stays known after its parent has gone."""
        running = list(_processes())
        while True:
            members = {one.pid for one in running if one.session in self._sessions}
            begun = {one.session for one in running if one.parent in members} - self._sessions
            if not begun:
                return {one.group for one in running if one.pid in members}
            self._sessions |= begun

    def signal(self, number: int) -> bool:
        """Whether anything was there to get it."""
        return sum(_send(group, number) for group in self.groups()) > 0
