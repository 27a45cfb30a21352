"""The run that is recorded for the board: `init`, two processes that write and erase, and backups."""

import asyncio
import json
import multiprocessing
import os
import sys
from contextlib import suppress

from tallyboard.board.user_state import backup_scheduler, saved_heads
from tallyboard.board.wiring import catalog
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.stores import open_store
from tallyboard.kernel.stores.sqlite import connection
from tallyboard.transports.cli import tallyboard
from tests.crashes import children

SESSIONS, CALLS_EACH = 3, 12


class Enough(Exception):
    pass


class Teller:
    def __init__(self, said):
        self._said, self._tried = said, 0

    def send(self, line):
        self._tried += line[0] == "trying"
        if line[0] == "trying" and self._tried > CALLS_EACH:
            raise Enough
        # A call that the closing of the board has cut short is no acknowledgement.
        if line[0] != "answered" or line[4]["ok"]:
            os.write(self._said, f"{json.dumps(line)}\n".encode())


def write(said, location, name):
    """Whoever closes the board last deletes its log, so that happens too."""
    for session in range(SESSIONS):
        with suppress(Enough):
            asyncio.run(children.write_without_end(Teller(said), location, f"{name}s{session}"))
        if name == "a":
            asyncio.run(back_up_by_itself(location))


async def back_up_by_itself(location):
    """As the process for automatic backups does. Erasing has to reach those for good."""
    store = open_store(location, create=False)
    with store.reading() as view:
        board = saved_heads.board_id(view)
    await backup_scheduler.back_up(store, board, catalog(), system_clock)
    await store.close()


def main(said, location, backup):
    said = os.open(said, os.O_WRONLY | os.O_APPEND)
    # So that a short run also checkpoints by itself, and writes over its old log.
    connection._WRITER_PRAGMAS += ("wal_autocheckpoint = 60",)
    tallyboard(["init", "--board", location], standalone_mode=False)
    Teller(said).send(["made"])
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=write, args=(said, location, name)) for name in "ab"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
        assert writer.exitcode == 0
    tallyboard(["backup", backup, "--board", location], standalone_mode=False)
    Teller(said).send(["backed up"])


if __name__ == "__main__":
    main(*sys.argv[1:])
