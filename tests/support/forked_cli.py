"""Many real commands at the same moment. They are forked after the imports, which cost more than they do."""

import gc
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor  # noqa: F401

import anyio

import tallyboard.board.connect
import tallyboard.kernel.stores.sqlite.store  # noqa: F401
from tallyboard.board.wiring import catalog, operations
from tallyboard.transports.cli import main
from tallyboard.transports.cli import tallyboard as group
from tests.support.processes import give_up_root

job = json.load(sys.stdin)
# What each child would load on first use.
catalog()
operations()
list(group.commands.values())
anyio.run(anyio.lowlevel.checkpoint)
gc.freeze()

barrier, opener = os.pipe()
children = []
for arguments in job["commands"]:
    output = tempfile.TemporaryFile("w+")  # noqa: SIM115
    if (pid := os.fork()) == 0:
        os.close(opener)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        if job["unprivileged"]:
            give_up_root()
        os.read(barrier, 1)
        try:
            main(arguments)
        except SystemExit as ending:
            os._exit(ending.code)
    children.append((pid, output))
os.close(opener)

results = []
for pid, output in children:
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    output.seek(0)
    results.append((code, output.read()))
print(json.dumps(results))
