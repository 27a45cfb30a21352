"""The real command on a clock that a test moves: `python -m tests.support.clocked_cli FILE ARGS...`."""

import sys

from tallyboard.transports.cli import main
from tests.support.clock import FileClock

main(sys.argv[2:], clock=FileClock(sys.argv[1]))
