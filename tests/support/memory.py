"""A cap on a process's memory, so that a fault shows as a failed test and not as a frozen machine."""

import resource
import sys


def cap(mebibytes):
    # Not the address space, which threads reserve far more of than they use. Only Linux enforces it.
    if sys.platform == "linux":
        resource.setrlimit(
            resource.RLIMIT_DATA, (mebibytes << 20, resource.getrlimit(resource.RLIMIT_DATA)[1])
        )
