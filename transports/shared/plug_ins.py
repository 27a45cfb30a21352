"""Noticing that a plug-in was edited in place, which no installer records."""

import os
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points

from tallyboard.board.wiring import ENTRY_POINTS

# Before any plug-in is imported.
_STARTED_AT = time.time()


class PlugIns:
    def __init__(self) -> None:
        self._packages = {point.module.partition(".")[0] for point in entry_points(group=ENTRY_POINTS)}

    def have_changed(self) -> bool:
        """Those that this process has imported."""
        for name, module in sys.modules.copy().items() if self._packages else ():
            if name.partition(".")[0] in self._packages and (file := getattr(module, "__file__", None)):
                with suppress(OSError):
                    # A file from the future would condemn every process in turn.
                    if _STARTED_AT <= os.stat(file).st_ctime <= time.time():
                        return True
        return False
