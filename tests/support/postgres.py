"""A throwaway PostgreSQL server on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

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
        self.port = free_port()
        self.url = f"postgresql://tallyboard@127.0.0.1:{self.port}/postgres"
        self.is_running = False

    def create(self):
        self._run(
            "initdb", "--username=tallyboard", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )

    def follow(self, port):
        """Makes it a standby of the server there."""
        primary = f"--dbname=postgresql://tallyboard@127.0.0.1:{port}"
        self._run("pg_basebackup", primary, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")

    def start(self, durable=False):
        options = (
            f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=300 -c fsync={'on' if durable else 'off'}"
        )
        self._run("pg_ctl", "start", "--wait", "--log", self._log, "--options", options)
        self.is_running = True

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start has to recover from the log."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")
        self.is_running = False

    def kill(self):
        """`kill -9` of all that serve or hold data, at one moment. Their parent then only tidies up."""
        parent = psutil.Process(int(Path(self._data, "postmaster.pid").read_text().split()[0]))
        parent.suspend()
        children = parent.children()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for child in children:
                child.send_signal(number)
        parent.send_signal(signal.SIGQUIT)
        parent.resume()
        self.is_running = False
        while os.path.exists(f"{self._data}/postmaster.pid"):
            time.sleep(0.01)

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self._data, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **self._as)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def reserved():
    """A server that is still to be made and started."""
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="tallyboard-postgres-") as folder:
        server = Server(folder)
        try:
            yield server
        finally:
            if server.is_running:
                server.stop()


@contextmanager
def running(durable=False):
    with reserved() as server:
        server.create()
        server.start(durable)
        yield server
