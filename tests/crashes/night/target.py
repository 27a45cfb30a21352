"""What git says of the target. Nothing here asks the board."""

import subprocess
from collections import Counter

from tests.crashes.night.project import SCRIPTS, TARGET
from tests.support.repository import sh


def tips():
    """Every commit that it has ever pointed to, the oldest first."""
    return sh(f"git reflog show --format=%H {TARGET}").split()[::-1]


def failing(commits, clone):
    """Those on which the check fails, in a clone of their own."""
    sh(f"git clone -q --shared . {clone}")
    script = f'git checkout -q --detach "$0" && sh -e {SCRIPTS}/check.sh'
    return [one for one in commits if subprocess.run(["sh", "-c", script, one], cwd=clone).returncode]


def history():
    """Each commit of its first parents, the oldest first, with the task that its trailer names."""
    trailer = "%(trailers:key=Tallyboard-Task,valueonly,separator=%x2C)"
    lines = sh(f"git log --first-parent --reverse '--format=%H {trailer}' {TARGET}").split("\n")
    return {commit: task for commit, _, task in (line.partition(" ") for line in lines)}


def lines():
    """How often each task's change is in its files."""
    return Counter(sh(f"git grep -h . {TARGET} -- lists parts").split("\n"))
