"""A stand-in for `systemctl` and `launchctl`, which really runs the job that its file describes.

Its arguments are a folder for its notes, the program that it stands for, and that program's own.
"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

notes, program, *words = sys.argv[1:]
pid_file = Path(notes, "pid")
with Path(notes, "calls").open("a") as calls:
    print(program, *words, file=calls)
verb, *rest = (word for word in words if word != "--user")
if Path(notes, f"refuse-{verb}").exists():
    sys.exit(f"Failed to {verb}: no luck")


def running():
    if not pid_file.exists():
        return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text()], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def stop():
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int(pid_file.read_text()), signal.SIGTERM)
    while running():
        time.sleep(0.02)
    pid_file.unlink(missing_ok=True)


def start(command, folder, environment):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    environment["HOME"] = os.environ["HOME"]
    pid_file.write_text(str(subprocess.Popen(command, cwd=folder, env=environment, **quiet).pid))


if any("tallyboard-update-" in word for word in rest):
    # A timer runs nothing until its hour.
    timer = Path(notes, "timer")
    if verb in ("restart", "bootstrap"):
        timer.touch()
    elif verb in ("stop", "bootout"):
        timer.unlink(missing_ok=True)
    elif verb in ("is-active", "print") and timer.exists():
        print("active" if verb == "is-active" else "\tstate = not running")
    sys.exit()
if verb in ("stop", "bootout", "restart", "kickstart"):
    stop()
if verb == "restart":
    unit = Path(os.environ["XDG_CONFIG_HOME"], "systemd/user", rest[0]).read_text().replace("%%", "%")
    pairs = [line.split("=", 1) for line in unit.splitlines() if "=" in line]
    variables = dict(shlex.split(value)[0].split("=", 1) for name, value in pairs if name == "Environment")
    start(shlex.split(dict(pairs)["ExecStart"]), dict(pairs)["WorkingDirectory"][1:], variables)
elif verb in ("bootstrap", "kickstart"):
    name = Path(rest[1]).name.removesuffix(".plist")
    agent = plistlib.loads((Path.home() / f"Library/LaunchAgents/{name}.plist").read_bytes())
    start(agent["ProgramArguments"], agent["WorkingDirectory"], agent["EnvironmentVariables"])
elif verb == "is-active":
    print("active" if running() else "inactive")
elif verb == "print" and running():
    print("\tstate = running")
