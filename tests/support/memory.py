"""A cap on a process's memory, so that a fault shows as a failed test and not as a frozen machine."""

import resource
import sys
from contextlib import contextmanager

import psutil


def cap(mebibytes):
    # Not the address space, which threads reserve far more of than they use. Only Linux enforces it.
    if sys.platform == "linux":
        resource.setrlimit(
            resource.RLIMIT_DATA, (mebibytes << 20, resource.getrlimit(resource.RLIMIT_DATA)[1])
        )


@contextmanager
def capped(more_mebibytes):
    """Above what the process has now, which depends on the tests that it has run."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    cap((getattr(psutil.Process().memory_info(), "data", 0) >> 20) + more_mebibytes)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
