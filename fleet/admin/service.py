"""`serve` and `supervise`, run by the user's supervisor: what was installed, and whether it answers."""

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from tallyboard.board.user_state import files, state_files
from tallyboard.fleet.admin import handshake, supervisors
from tallyboard.fleet.admin.supervisors import Job, Supervisor
from tallyboard.fleet.environment import NOTIFY_URLS
from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal

START_WAIT_S = 30
# A supervisor calls a job running from its first instant, before it could fail.
SETTLE_S = 3.0

_KIND = "services"
# By the service's file: the version that it was last started with.
_VERSIONS = "service-versions"
_NAME = re.compile("tallyboard-[0-9a-f]{12}(-supervise)?")
_RUNNING = ("active", "running")
_POLL_S = 0.25
# They say where things are, and none is a secret.
_CARRIED = (
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "TALLYBOARD_BACKUPS", "TALLYBOARD_SNAPSHOTS"),
    *("PGPASSFILE", "PGSERVICEFILE", "AWS_PROFILE", "AWS_CA_BUNDLE"),
)
# Checks need their programs, and the rest says how to reach the board and the person.
_FOR_SUPERVISE = ("PATH", "TALLYBOARD_HOST", "TALLYBOARD_CA_FILE")
_SECRETS = ("TALLYBOARD_TOKEN", NOTIFY_URLS)
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


class Installed(NamedTuple):
    port: int
    tools: str
    # A reader's grant that sees nothing, for the handshake.
    grant: str
    token: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def supervisor(location: str, supervise: bool = False) -> Supervisor:
    name = f"tallyboard-{state_files.key(location)[:12]}" + "-supervise" * supervise
    return supervisors.KINDS[supervisors.NATIVE](name)


def installed(location: str) -> Installed | None:
    with suppress(TypeError):
        return Installed(**state_files.read(_KIND, location))
    return None


def remember(location: str, service: Installed | None) -> None:
    with state_files.changing(_KIND, location) as record:
        record.clear()
        record.update(service._asdict() if service else {})


def job(location: str, folder: Path, port: int, tools: str) -> Job:
    # The board is not an argument, since every user can list those and a URL can hold a password.
    words = ("serve", "--port", str(port), "--tools", tools)
    return job_of(folder, words, "server", {"TALLYBOARD_BOARD": location})


def supervise_job(location: str, folder: Path, *, hide_secrets: bool = False) -> Job:
    more = {name: os.environ[name] for name in _FOR_SUPERVISE if os.environ.get(name)}
    for name in filter(os.environ.get, _SECRETS):
        # URLs may stand one to a line.
        more[name] = "(hidden)" if hide_secrets else " ".join(os.environ[name].split())
    return job_of(folder, ("supervise",), "supervise", {"TALLYBOARD_BOARD": location, **more})


def job_of(folder: Path, words: Sequence[str], what: str, more: Mapping[str, str]) -> Job:
    environment = dict(more)
    environment |= {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
    made = Job((*PROGRAM, *words), str(folder), environment, what)
    if any(map(_UNWRITABLE.search, (*made.command, made.folder, *environment.values()))):
        raise Refusal(
            "invalid",
            "A path here has a line break, a control character or bytes that are not UTF-8, "
            "which a service's file cannot hold. Rename that folder.",
        )
    return made


def start(keeper: Supervisor, work: Job) -> None:
    """A first start that fails leaves nothing behind."""
    from tallyboard.fleet.admin.update.package import Package

    is_new = not keeper.path.exists()
    keeper.path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in keeper.render(work).items():
        with files.atomic_write(path) as file:
            file.write(text)
    try:
        keeper.start()
    except Refusal:
        if is_new:
            with suppress(Refusal):
                keeper.remove()
        raise
    _note_version(keeper, Package.read().version)


def _note_version(keeper: Supervisor, version: str | None) -> None:
    with state_files.changing(_VERSIONS, str(keeper.path)) as record:
        record["version"] = version


def of_this_installation() -> list[Supervisor]:
    """For every board. They are found by their files, which outlast the state folder."""
    kind = supervisors.KINDS[supervisors.NATIVE]
    pattern = kind("tallyboard-*").path
    found = [
        kind(path.stem) for path in sorted(pattern.parent.glob(pattern.name)) if _NAME.fullmatch(path.stem)
    ]
    return [keeper for keeper in found if keeper.runs_from(Path(sys.executable).parent)]


async def restart_outdated(version: str | None) -> tuple[list[str], list[str]]:
    """Those that run and were started with another version, or all if it is unknown.

    Gives their files, and what went wrong.
    """
    restarted, problems = [], []
    for keeper in of_this_installation():
        try:
            if version and state_files.read(_VERSIONS, str(keeper.path)).get("version") == version:
                continue
            keeper.reach()
            if keeper.state() not in _RUNNING:
                continue
            keeper.restart()
            await anyio.sleep(SETTLE_S)
            if (state := keeper.state()) not in _RUNNING:
                raise Refusal("unavailable", f"It is {state}, and `tallyboard logs` may say why.")
            _note_version(keeper, version)
            restarted.append(str(keeper.path))
        except Refusal as refusal:
            problems.append(f"{keeper.path.name} did not restart. {refusal.message}")
    return restarted, problems


def require_running(keeper: Supervisor) -> str:
    """Of the service for `supervise`, which answers no handshake. Gives its state."""
    if (state := keeper.state()) not in _RUNNING:
        raise Refusal(
            "unavailable",
            f"To {supervisors.NATIVE} the service for `supervise` is {state}. "
            "Run `tallyboard supervise` to see why, then `tallyboard service install --supervise` again.",
        )
    return state


async def answer(service: Installed, wait_s: float = 0) -> str:
    """What the server said in a handshake. It has `wait_s` to come up."""
    give_up_at = time.monotonic() + wait_s
    while True:
        try:
            return await handshake.over_http(service.url, service.token)
        except Refusal:
            if time.monotonic() >= give_up_at:
                raise
        await anyio.sleep(_POLL_S)
