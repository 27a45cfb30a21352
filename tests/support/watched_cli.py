"""The command. It writes what it imported, and what under the lock, to the file that is named first."""

import json
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tallyboard.kernel.locking import WriteLock
from tallyboard.transports.cli import main

held, holders, under_lock = WriteLock.held, set(), []


@contextmanager
def watched(*arguments, **options):
    with held(*arguments, **options) as db:
        holders.add(threading.get_ident())
        try:
            yield db
        finally:
            holders.remove(threading.get_ident())


class Watcher:
    def find_spec(self, name, path, target):
        if threading.get_ident() in holders:
            under_lock.append(name)


WriteLock.held = watched
sys.meta_path.insert(0, Watcher())
try:
    main(sys.argv[2:])
finally:
    Path(sys.argv[1]).write_text(json.dumps({"imported": [*sys.modules], "under_lock": under_lock}))
