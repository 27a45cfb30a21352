"""systemd and launchd: the file that each wants for a job, and the commands that drive it."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from xml.parsers.expat import ExpatError

from tallyboard.kernel import Refusal

_COMMAND_WAIT_S = 30
_RESTART_S = 5
_BOOTSTRAP_TRIES = 5
_DAILY_HOUR = 12


class Job(NamedTuple):
    command: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    what: str = "server"


class Supervisor(Protocol):
    """One named job of the user's own supervisor."""

    @property
    def path(self) -> Path: ...

    def render(self, job: Job) -> dict[Path, bytes]:
        """Its files."""

    def runs_from(self, folder: Path) -> bool:
        """Whether its file names a program in that folder."""

    def reach(self) -> None:
        """Refuse unless the supervisor can be spoken to."""

    def start(self) -> None:
        """Now and at each login. A job that is running starts again."""

    def restart(self) -> None: ...

    def remove(self) -> None: ...

    def state(self) -> str: ...


def _run(*words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    instead = "Fix that, or run `tallyboard serve` under a supervisor of your own."
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_WAIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"no answer in {_COMMAND_WAIT_S} s"
        raise Refusal("unavailable", f"Cannot run {words[0]}: {cause}. {instead}") from None
    if check and done.returncode:
        cause = " ".join(done.stderr.split()).rstrip(".") or f"exit {done.returncode}"
        raise Refusal("unavailable", f"`{shlex.join(words)}` failed: {cause}. {instead}")
    return done


def _quoted(word: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'


def _unit(job: Job, *lines: str) -> bytes:
    description = f"Description=Tallyboard {job.what} ({job.folder.replace('%', '%%')})"
    return "\n".join(("[Unit]", description, "", *lines, "")).encode()


def _service(job: Job, kind: str) -> Sequence[str]:
    return (
        "[Service]",
        f"Type={kind}",
        f"ExecStart={' '.join(map(_quoted, job.command))}",
        # It takes no quotes. The dash lets the folder go missing; the slash guards a last backslash.
        f"WorkingDirectory=-{job.folder.replace('%', '%%')}/",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in job.environment.items()),
    )


class Systemd:
    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"

    @property
    def path(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", self._unit)

    def render(self, job: Job) -> dict[Path, bytes]:
        lasting = (
            "Restart=on-failure",
            f"RestartSec={_RESTART_S}",
            "",
            "[Install]",
            "WantedBy=default.target",
        )
        return {self.path: _unit(job, *_service(job, "exec"), *lasting)}

    def runs_from(self, folder: Path) -> bool:
        start = re.escape(_quoted(f"{folder}/")[:-1])
        return bool(
            re.search(f'^ExecStart={start}[^/"]+"', self.path.read_text("utf-8", "replace"), re.MULTILINE)
        )

    def reach(self) -> None:
        _run("systemctl", "--user", "show", "--property=Version")

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self._unit)
        self.restart()

    def restart(self) -> None:
        _run("systemctl", "--user", "restart", self._unit)

    def remove(self) -> None:
        # Each fails for a unit that is half gone already.
        _run("systemctl", "--user", "stop", self._unit, check=False)
        _run("systemctl", "--user", "disable", self._unit, check=False)
        self.path.unlink(missing_ok=True)
        _run("systemctl", "--user", "daemon-reload")

    def state(self) -> str:
        return _run("systemctl", "--user", "is-active", self._unit, check=False).stdout.strip() or "unknown"


class SystemdDaily(Systemd):
    """The unit that is driven is the timer, which starts the service of the same name."""

    def __init__(self, name: str) -> None:
        self._unit = f"{name}.timer"

    def render(self, job: Job) -> dict[Path, bytes]:
        when = (f"OnCalendar={_DAILY_HOUR}:00", "RandomizedDelaySec=1h", "Persistent=true")
        return {
            self.path.with_suffix(".service"): _unit(job, *_service(job, "oneshot")),
            self.path: _unit(job, "[Timer]", *when, "", "[Install]", "WantedBy=timers.target"),
        }

    def remove(self) -> None:
        self.path.with_suffix(".service").unlink(missing_ok=True)
        super().remove()


class Launchd:
    def __init__(self, name: str) -> None:
        self._label = name
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{name}"

    @property
    def path(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"

    def _when(self) -> dict[str, Any]:
        return {"RunAtLoad": True, "KeepAlive": {"SuccessfulExit": False}}

    def render(self, job: Job) -> dict[Path, bytes]:
        agent = {
            "Label": self._label,
            "ProgramArguments": list(job.command),
            "WorkingDirectory": job.folder,
            "EnvironmentVariables": dict(job.environment),
        }
        return {self.path: plistlib.dumps(agent | self._when())}

    def runs_from(self, folder: Path) -> bool:
        with suppress(ValueError, LookupError, ExpatError):
            return Path(plistlib.loads(self.path.read_bytes())["ProgramArguments"][0]).parent == folder
        return False

    def reach(self) -> None:
        _run("launchctl", "print", self._domain)

    def start(self) -> None:
        _run("launchctl", "bootout", self._target, check=False)
        _run("launchctl", "enable", self._target)
        # It fails while the job that was booted out is still ending.
        for left in reversed(range(_BOOTSTRAP_TRIES)):
            if not _run("launchctl", "bootstrap", self._domain, str(self.path), check=not left).returncode:
                return
            time.sleep(1)

    def restart(self) -> None:
        _run("launchctl", "kickstart", "-k", self._target)

    def remove(self) -> None:
        _run("launchctl", "bootout", self._target, check=False)
        self.path.unlink(missing_ok=True)

    def state(self) -> str:
        printed = _run("launchctl", "print", self._target, check=False).stdout
        found = re.search(r"^\s*state = (.+)", printed, re.MULTILINE)
        return found[1] if found else "not loaded"


class LaunchdDaily(Launchd):
    def _when(self) -> dict[str, Any]:
        return {"StartCalendarInterval": {"Hour": _DAILY_HOUR, "Minute": 0}}

    def state(self) -> str:
        return "not loaded" if super().state() == "not loaded" else "loaded"


DAILY: dict[str, type[Systemd | Launchd]] = {"systemd": SystemdDaily, "launchd": LaunchdDaily}
KINDS: dict[str, type[Systemd | Launchd]] = {"systemd": Systemd, "launchd": Launchd}
NATIVE = "launchd" if sys.platform == "darwin" else "systemd"
