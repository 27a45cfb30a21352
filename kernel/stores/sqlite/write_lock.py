"""A lock across processes that does not poll, has a time limit, and lets waiters in.

A writer passes a turnstile on its way to the lock. The one that waits at the lock keeps the turnstile,
so a busy process cannot take the lock again ahead of it.
"""

import fcntl
import os
import queue
import threading
import time
from pathlib import Path

# How long to queue before trying the lock directly, in case whoever keeps the turnstile is frozen.
_GATE_TIMEOUT_S = 0.5


def _try(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class FileLock:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        flags = os.O_RDWR | os.O_CREAT
        self._turnstile = os.open(path.with_suffix(".gate"), flags, 0o666)
        self._direct = os.open(path, flags, 0o666)
        # flock cannot time out, so a thread blocks in it, on a descriptor of its own.
        self._queued = os.open(path, flags, 0o666)
        self._requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._state = threading.Lock()
        self._granted = threading.Condition(self._state)
        self._in_queue = self._wanted = False
        self._held: int | None = None
        threading.Thread(target=self._wait_in_queue, name="tallyboard-lock", daemon=True).start()

    def acquire(self, wait_s: float) -> bool:
        give_up_at = time.monotonic() + wait_s
        with self._state:
            if not self._in_queue:
                if _try(self._turnstile):
                    self._held = self._direct if _try(self._direct) else None
                    if self._held is not None:
                        fcntl.flock(self._turnstile, fcntl.LOCK_UN)
                        return True
                self._in_queue = True
                self._requests.put(True)
            self._wanted = True
            while self._held is None and (left_s := give_up_at - time.monotonic()) > 0:
                self._granted.wait(min(left_s, _GATE_TIMEOUT_S))
                if self._held is None and _try(self._direct):
                    self._held = self._direct
            self._wanted = False
            return self._held is not None

    def release(self) -> None:
        with self._state:
            if self._held is not None:
                fcntl.flock(self._held, fcntl.LOCK_UN)
                self._held = None

    def close(self) -> None:
        self._requests.put(False)

    def _wait_in_queue(self) -> None:
        while self._requests.get():
            fcntl.flock(self._turnstile, fcntl.LOCK_EX)
            fcntl.flock(self._queued, fcntl.LOCK_EX)
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)
            with self._state:
                self._in_queue = False
                if self._wanted:
                    self._held = self._queued
                    self._granted.notify()
                else:
                    fcntl.flock(self._queued, fcntl.LOCK_UN)
        for fd in (self._turnstile, self._direct, self._queued):
            os.close(fd)
