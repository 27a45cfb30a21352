"""A file system that is really full. The portable case, a limit on file size, is among the stores' tests."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import environment


def on_a_small_disk(folder, *command):
    """The mount is private to the command, and ends with it."""
    script = 'mount -t tmpfs -o size=8m small "$0" && exec "$@"'
    line = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, *command]
    return subprocess.run(line, env=environment(), capture_output=True, text=True)


@pytest.mark.slow
def test_writes_erasures_and_starts_on_a_full_disk_lose_nothing_and_name_the_remedy(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or on_a_small_disk(disk, "true").returncode:
        pytest.skip("this user cannot mount a small file system")
    done = on_a_small_disk(disk, sys.executable, "-m", "tests.crashes.small_disk", disk)
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    assert seen["written"] == seen["acknowledged"] != []
    assert (seen["stored_in_the_end"], seen["intact"], seen["secret_left"]) == (42, True, False)
    expected = {
        "write ok",
        "write unavailable",
        "erase unavailable",
        "read ok",
        "open ok",
        "erase with room ok",
    }
    assert expected <= set(seen["outcomes"]) <= expected | {"erase ok", "open unavailable"}
    assert [message for message in seen["messages"] if "free some space" not in message.lower()] == []
