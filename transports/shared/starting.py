"""Reaching a shared process, starting one, and ending one that is frozen."""

import fcntl
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import seats, socket_client
from tallyboard.transports.shared import address, wire

_POLL_S = 0.01
_START_S = 10


class Reached(NamedTuple):
    connection: socket.socket
    pid: int
    # The key of the process, which no later one has.
    process: str

    def is_frozen(self, silent_s: float) -> bool:
        if not wire.STOPPED_S <= silent_s < wire.FROZEN_S:
            return silent_s >= wire.FROZEN_S
        import psutil

        with suppress(psutil.Error):
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
        return False

    def end(self) -> None:
        """A frozen process may hold the board's lock, and on thawing it would do what has been sent again."""
        if processes.is_running(self.process):
            with suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)


def reach(name: str) -> Reached | None:
    """None if nothing listens. Raises OSError where the socket or its process may not be used."""
    connection, pid = socket.socket(socket.AF_UNIX), 0
    try:
        connection.setblocking(False)
        with socket_client.address(name) as where:
            connection.connect(where)
        pid = address.peer(connection)
        address.require_alike(pid)
        return Reached(connection, pid, processes.key_of(pid))
    except OSError as error:
        connection.close()
        has_just_ended = pid and not processes.key_of(pid)
        if has_just_ended or isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise


def reach_or_start(name: str) -> Reached | None:
    """Of those that come at once, whoever gets the lock starts the process, which keeps the lock for life."""
    has_started = False
    for _ in range(round(_START_S / _POLL_S)):
        if reached := reach(name):
            return reached
        if (lock := seats.hold(name + seats.LOCK)) is not None:
            try:
                if has_started:
                    return None
                _start(name, lock)
                has_started = True
            finally:
                os.close(lock)
        time.sleep(_POLL_S)
    return None


def _start(name: str, lock: int) -> None:
    """By way of a child that ends at once, so that it is nobody's descendant."""
    if (child := os.fork()) == 0:
        try:
            if os.fork() == 0:
                _become_shared(name, lock)
        finally:
            os._exit(0)
    # Where the client has had us ignore SIGCHLD, there is nothing to collect.
    with suppress(ChildProcessError):
        os.waitpid(child, 0)


def _become_shared(name: str, lock: int) -> NoReturn:
    variables = address.process_variables()
    # It may have taken the number of a stream that the client left closed.
    lock = fcntl.fcntl(lock, fcntl.F_DUPFD, 3)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.set_inheritable(os.dup2(nothing, stream), True)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            with suppress(OSError):
                os.set_inheritable(descriptor, descriptor == lock)
    os.chdir("/")
    flags = "-Ps" if sys.flags.no_user_site else "-P"
    line = [sys.executable, flags, "-m", f"{__package__}.main", name, str(lock)]
    os.execve(sys.executable, line, variables)
