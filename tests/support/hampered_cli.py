"""`clocked_cli`, whose circumstances change while it runs: each line of standard input names a change."""

import os
import resource
import sys
import threading

from tallyboard.transports.cli import main
from tests.support.clock import FileClock
from tests.support.processes import give_up_root

_, _MOST_BYTES = resource.getrlimit(resource.RLIMIT_FSIZE)
_CHANGES = {
    # A limit on the size of files stands in for a full disk.
    b"fill the disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, _MOST_BYTES)),
    b"free the disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_BYTES, _MOST_BYTES)),
}


def _obey():
    while line := os.read(0, 100):
        _CHANGES[line.strip()]()
        os.write(1, b"done\n")


# Under the limit, a module that is imported late would leave its bytecode cut short.
sys.dont_write_bytecode = True
give_up_root()
threading.Thread(target=_obey, daemon=True).start()
main(sys.argv[2:], clock=FileClock(sys.argv[1]))
