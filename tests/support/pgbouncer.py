"""A throwaway PgBouncer on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.support.postgres import free_port, unprivileged


@contextmanager
def running(url, mode):
    """Gives the URL of the same database through it."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)(
            "pgbouncer is not installed"
        )
    target, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory(prefix="tallyboard-pgbouncer-") as folder:
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={target.port} user={target.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\ndefault_pool_size = {5 if mode == 'transaction' else 40}\n"
            # So that a client seldom gets the same session twice running.
            "server_round_robin = 1\n"
        )
        pooled = url.replace(f":{target.port}/", f":{port}/")
        with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], **unprivileged(folder)) as process:
            try:
                while not _answers(pooled):
                    assert process.poll() is None, "pgbouncer did not start"
                    time.sleep(0.05)
                yield pooled
            finally:
                process.kill()


def _answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
