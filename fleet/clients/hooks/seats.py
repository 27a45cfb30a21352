"""The files by which hooks find their client's `tallyboard mcp`, and the socket that answers for it.

Each is locked for as long as its process lives, so that one which a killed process left counts for nothing.
"""

import fcntl
import json
import os
import socket
from contextlib import suppress
from itertools import count

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import socket_client

# The ending of the file that a shared process holds, for its socket's name.
LOCK = ".lock"


class Seat:
    """It is held by `tallyboard mcp` itself, so its agent keeps its name whichever process serves it."""

    def __init__(self, family: list[processes.Process], root: str) -> None:
        self._family, self._root = [process.key for process in family], root
        # A server that is started again gets the same number, and so its agent's name.
        for number in count(1):
            self.name = f"{family[0].key}.{number}"
            if (record := hold(self.name + socket_client.RECORD)) is not None:
                self._record = record
                break
        self.generated_name = socket_client.generated_name(family[0].key, number)

    def point_to(self, socket_name: str, is_served: bool = False) -> None:
        holder = processes.key_of(os.getpid()) if is_served else ""
        text = json.dumps(socket_client.HookSocket(self.name, self._family, self._root, socket_name, holder))
        # Padded, since a hook may read it between a write and a truncation.
        os.pwrite(self._record, text.encode().ljust(os.fstat(self._record).st_size), 0)

    def leave(self) -> None:
        with suppress(OSError):
            remove(self.name + socket_client.RECORD)


def hold(name: str) -> int | None:
    """A descriptor that has the file's lock. None if another process has it."""
    path = os.path.join(socket_client.folder(), name)
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        # Its last holder may have removed it meanwhile.
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)


def listen(name: str) -> socket.socket:
    """Only for whoever holds that name's seat or lock."""
    listener = socket.socket(socket.AF_UNIX)
    with socket_client.address(name) as where:
        with suppress(FileNotFoundError):
            os.unlink(where)
        listener.bind(where)
        os.chmod(where, 0o600)
    listener.listen(socket.SOMAXCONN)
    return listener


def remove(held: str) -> None:
    """With the socket of the same name."""
    path = os.path.join(socket_client.folder(), held)
    with suppress(FileNotFoundError):
        os.unlink(os.path.splitext(path)[0] + socket_client.SOCKET)
    os.unlink(path)


def sweep() -> None:
    for name in os.listdir(socket_client.folder()):
        # Trying a running client's seat could make its next server take another number.
        is_seat = name.endswith(socket_client.RECORD) and not processes.is_running(name.partition(".")[0])
        if (is_seat or name.endswith(LOCK)) and (held := hold(name)) is not None:
            try:
                remove(name)
            finally:
                os.close(held)
