"""Starting a process that works on one folder, and that no command waits for."""

import errno
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from tallyboard.board.user_state import files


def start(folder: Path, arguments: list[str], variables: Mapping[str, str]) -> None:
    """Run Python with `arguments`, and then the descriptor of a lock on the folder, which it inherits.

    So there is one at a time: while another runs, this raises BlockingIOError.
    """
    # In a frozen program, or one that embeds Python, this would start that program a second time.
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        raise OSError(errno.ENOEXEC, "this program has no Python to start")
    with files.open_folder(folder) as lock:
        files.lock(lock, timeout_s=0)
        inherited = {name: value for name, value in os.environ.items() if name != "TALLYBOARD_TOKEN"}
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments, str(lock)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={**inherited, **variables},
            pass_fds=[lock],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="tallyboard-detached", daemon=True).start()
