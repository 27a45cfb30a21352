"""A throwaway PostgreSQL server on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

_PLACES = (
    ("/usr/lib/postgresql", "*/bin"),
    ("/opt/homebrew/opt", "postgresql*/bin"),
    ("/usr/local/opt", "postgresql*/bin"),
)


def programs():
    """The folder of the server's programs, or None. Debian and Homebrew keep them off the PATH."""
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    folders += [
        folder for root, pattern in _PLACES for folder in sorted(Path(root).glob(pattern), reverse=True)
    ]
    return next((f for f in folders if (f / "initdb").exists() and (f / "pg_ctl").exists()), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def unprivileged(folder):
    """Options for running a program in a folder. PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server:
    def __init__(self, folder):
        self._data = f"{folder}/data"
        self._log = f"{folder}/log"
        self._as = unprivileged(folder)
        self._port = free_port()
        self.url = f"postgresql://tallyboard@127.0.0.1:{self._port}/postgres"
        self._run(
            "initdb", "--username=tallyboard", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )

    def start(self, durable=False):
        options = (
            f"-p {self._port} -h 127.0.0.1 -k '' -c max_connections=300 -c fsync={'on' if durable else 'off'}"
        )
        self._run("pg_ctl", "start", "--wait", "--log", self._log, "--options", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start has to recover from the log."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self._data, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **self._as)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running(durable=False):
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="tallyboard-postgres-") as folder:
        server = Server(folder)
        server.start(durable)
        try:
            yield server
        finally:
            server.stop()
