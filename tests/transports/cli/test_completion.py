"""Each script, in its own shell, completes through the installed command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each prints what is offered for $LINE. Outside its line editor, zsh needs stand-ins to collect that.
DRIVERS = {
    "bash": 'source ./script; read -ra COMP_WORDS <<< "$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
    '$(complete -p tallyboard | grep -o "_tallyboard[a-z_]*") tallyboard; echo "${COMPREPLY[@]}"',
    "zsh": "autoload -U compinit; compinit -uD; source ./script; words=(${=LINE}); CURRENT=$#words; "
    "_describe() { print -l -- ${${(P)3}%%:*} }; compadd() { print -l -- ${(P)5} }; $_comps[tallyboard]",
    "fish": 'source ./script; complete --do-complete "$LINE" | string replace -r "\\t.*" ""',
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", DRIVERS)
def test_commands_options_and_choices_are_completed(bare_cli, shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    Path("script").write_text(bare_cli("completion", shell))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for line, offered in (
        ("tallyboard checkp", "checkpoint"),
        ("tallyboard service install --dr", "--dry-run"),
        ("tallyboard grant ci --role au", "auditor"),
    ):
        environment = os.environ | {"PATH": path, "LINE": line, "HOME": str(tmp_path)}
        done = subprocess.run([shell, "-c", DRIVERS[shell]], env=environment, capture_output=True, text=True)
        assert done.stdout.split() == [offered], done.stderr
