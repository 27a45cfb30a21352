"""A git repository with a board and a plan, and what its runner needs to be tripped."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.crashes.night import plan
from tests.support import repository

SCRIPTS = Path(__file__).parent
TARGET = "tallyboard/landed"
SLOTS = 8

_GIT = """#!/bin/sh
. "$SCRIPTS/tripwire.sh"
[ -e "$NIGHT/wires/$PPID" ] || exec {git} "$@"
trip before git "$@" && exit 1
{git} "$@"
status=$?
trip after git "$@"
exit $status
"""
# It fails the first time that it sees a file in flakes/.
_CHECK = """. "$SCRIPTS/tripwire.sh"
trip check || true
new=$(ls flakes | grep -vxFf "$NIGHT/flaked" || true)
if [ -n "$new" ]; then echo "$new" >> "$NIGHT/flaked"; echo "The network is down."; exit 1; fi
sh "$SCRIPTS/check.sh"
"""


def tallyboard(*words):
    done = subprocess.run(["tallyboard", *words], capture_output=True, text=True)
    assert done.returncode == 0, (words, done.stdout, done.stderr)
    return done.stdout


def make(folder, monkeypatch, tasks):
    """Changes to the repository. All else is beside it, in `folder`."""
    for name in ("bin", "wires", "marks", "logs", "tmp"):
        (folder / name).mkdir()
    (folder / "bin/git").write_text(_GIT.format(git=shlex.quote(shutil.which("git"))))
    (folder / "bin/git").chmod(0o755)
    (folder / "check").write_text(_CHECK)
    (folder / "flaked").touch()
    (folder / "tasks.json").write_text(json.dumps(tasks))
    (folder / "plan.json").write_text(json.dumps([*map(plan.as_imported, tasks.values())]))
    programs = [str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(programs))
    for name, path in (("NIGHT", folder), ("SCRIPTS", SCRIPTS), ("TMPDIR", folder / "tmp")):
        monkeypatch.setenv(name, str(path))
    # They are on for users, and take disk.
    monkeypatch.delenv("TALLYBOARD_BACKUPS")
    monkeypatch.delenv("TALLYBOARD_SNAPSHOTS")

    repository.start(folder, monkeypatch)
    options = {
        "command": [sys.executable, "-S", "-I", str(SCRIPTS / "agent.py")],
        "check": '. "$NIGHT/check"',
    }
    Path("tallyboard.toml").write_text(
        "".join(f"{key} = {json.dumps(one)}\n" for key, one in options.items())
    )
    repository.sh(
        f"git branch -qD {TARGET}; mkdir lists parts ports flakes; touch lists/0 lists/1 lists/2;"
        f"touch parts/.keep flakes/.keep; echo 8000 > ports/first; {repository.COMMIT}"
    )
    tallyboard("init")
    tallyboard("config", "tasks.backoff_s", "1")
    tallyboard("import", str(folder / "plan.json"))
