"""Runs the installer, checks that the new version starts, and puts the old one back if not.

Once the installer has run, this process must import nothing more: it would get the other version's modules.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import psutil

from tallyboard.board.user_state import files, folders, state_files
from tallyboard.fleet.admin.update.installers import Installer
from tallyboard.fleet.admin.update.package import Package
from tallyboard.fleet.admin.update.redaction import redact
from tallyboard.fleet.admin.update.snapshot import Snapshot
from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal

_COMMAND_WAIT_S = 1800
_ASK_WAIT_S = 60
_LINES_SHOWN = 12


class _Failed(Exception):
    """With what the program printed."""


def upgrade(old: Package, installer: Installer) -> bool:
    """Whether the version changed."""
    with _alone() as scratch:
        if _has_the_newest_commit(old, scratch):
            return False
        if not os.access(old.site, os.W_OK):
            raise Refusal(
                "forbidden", f"You cannot write to {old.site}. Run this as the user who installed it."
            )
        snapshot = Snapshot(installer.paths, scratch / "old")
        try:
            with _on_signals(signal.default_int_handler):
                if _install(old, installer, scratch):
                    _try_out(scratch)
                    return True
        except BaseException as error:
            with _on_signals(signal.SIG_IGN):
                snapshot.restore()
            if not isinstance(error, _Failed):
                raise
            raise _refusal(error, old, installer) from None
        if installer.name == "uv tool":
            # It upgrades the libraries too, under services that are not going to restart.
            snapshot.restore()
        return False


@contextmanager
def _alone() -> Iterator[Path]:
    """Gives an empty folder, in which no project's settings can steer an installer."""
    scratch = folders.cache() / f"update-{state_files.key(sys.prefix)}"
    with open(scratch.with_suffix(".lock"), "ab", opener=files.owner_only) as lock:
        try:
            files.lock(lock, timeout_s=0)
        except BlockingIOError:
            raise Refusal("unavailable", "Another update is running. Wait for it to end.") from None
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _on_signals(handler: "signal._HANDLER") -> Iterator[None]:
    before = {one: signal.signal(one, handler) for one in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for one, previous in before.items():
            signal.signal(one, previous)


def _has_the_newest_commit(package: Package, scratch: Path) -> bool:
    """Where git cannot tell, the installer may: it can have credentials that the package's record lacks."""
    if package.vcs.get("vcs") != "git":
        return False
    commit, revision = package.vcs["commit_id"], package.vcs.get("requested_revision") or "HEAD"
    names = [f"{kind}{revision}{end}" for kind in ("", "refs/heads/", "refs/tags/") for end in ("", "^{}")]
    with suppress(_Failed):
        asking = ["git", "ls-remote", "--", package.origin["url"], *names]
        listed = _run("git", asking, scratch, {"GIT_TERMINAL_PROMPT": "0"}, _ASK_WAIT_S).splitlines()
        found = {line.split("\t")[0] for line in listed if line.partition("\t")[2] in names}
        return commit in found if found else commit.startswith(revision)
    return False


def _install(old: Package, installer: Installer, scratch: Path) -> bool:
    for command in installer.commands:
        _run(installer.name, command, scratch, installer.environment)
        try:
            if Package.read(old.site).version != old.version:
                return True
        except PackageNotFoundError:
            raise _Failed(f"{installer.name} left no Tallyboard in {old.site}", "") from None
    return False


def _try_out(scratch: Path) -> None:
    apart = {f"XDG_{kind}_HOME": str(scratch / kind) for kind in ("CONFIG", "STATE", "CACHE")}
    apart |= {
        "TALLYBOARD_BACKUPS": "off",
        "TALLYBOARD_SNAPSHOTS": "off",
        "TALLYBOARD_TOKEN": "",
        "TALLYBOARD_AGENT": "",
    }
    # A command imports only what it needs. The first two import every command, and every operation.
    new_board = ("init", "--as-operator", "--board", str(scratch / "board"))
    for words in (("--help",), ("openapi", "--built-in"), new_board):
        _run(f"The new version's `{words[0]}`", [*PROGRAM, *words], scratch, apart)


def _run(
    name: str, command: Sequence[str], folder: Path, more: Mapping[str, str], wait_s: int = _COMMAND_WAIT_S
) -> str:
    try:
        process = psutil.Popen(
            command,
            cwd=folder,
            env={**os.environ, **more},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise _Failed(f"{name} cannot be run ({error.strerror})", "") from None
    with process:
        try:
            printed: str = process.communicate(timeout=wait_s)[0]
        except subprocess.TimeoutExpired:
            raise _Failed(f"{name} did not end in {wait_s} s", "") from None
        finally:
            if process.poll() is None:
                # None of them may go on writing while the old files are put back.
                for one in (process, *process.children(recursive=True)):
                    with suppress(psutil.Error):
                        one.kill()
    if process.returncode:
        raise _Failed(f"{name} failed", printed)
    return printed


def _refusal(failure: _Failed, old: Package, installer: Installer) -> Refusal:
    what, printed = failure.args
    lines = redact(printed, [old.source, installer.recorded, *os.environ.values()]).splitlines()
    # Of a traceback, only the last line tells a user anything.
    shown = 1 if printed.startswith("Traceback") else _LINES_SHOWN
    said = " | ".join([line.strip() for line in lines if line.strip()][-shown:])
    hint = ""
    if re.search("could not read Username|Authentication failed|\\b401\\b", said):
        hint = (
            " A password in the URL is not kept: give it to a git credential helper, or put it in ~/.netrc."
        )
    return Refusal(
        "unavailable", f"{what}, so Tallyboard stays at {old.version}.{hint}{said and f' It said: {said}'}"
    )
