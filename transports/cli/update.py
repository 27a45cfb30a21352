"""`update`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallyboard.fleet.admin import service
from tallyboard.fleet.admin.update import schedule
from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent

if TYPE_CHECKING:
    from tallyboard.fleet.admin.update.package import Package


@command()
@click.option("--refresh", "only_refresh", is_flag=True, help="Skip the upgrade, as after one of your own.")
# By this the old version hands over to the new.
@click.option("--was", hidden=True)
async def update(run: Invocation, only_refresh: bool, was: str | None) -> None:
    """Upgrade Tallyboard from the source that it was installed from.

    The new version then refreshes the clients' files in all your projects, and restarts the services that
    run another version.

    \f
    It uses pipx, `uv tool`, `uv pip` or pip, whichever installed it, and never looks Tallyboard up in an
    index. A git URL is followed on the branch that it names, so a tag or a commit stays put. A folder is
    installed as it stands, without a pull. The version has changed if its number has, or the commit of a git
    source, or the installed files of any other. It refuses an editable install, and one that pipx has pinned.

    Extras stay. pip and `uv pip` record none, so there an extra counts if all its packages are installed.
    Installers do not keep a password that was in the URL: use a git credential helper or `~/.netrc`.

    If the installer fails, is interrupted, or leaves a version that cannot make a board, the old files are
    put back, the libraries' too. That takes a running process, so after `kill -9` or a power cut you may
    have to install again. A service that you stopped stays stopped, and a client or guard that you took out
    stays out. A project's own files are refreshed in its main worktree, for you to commit.
    """
    from tallyboard.fleet.admin.update.package import Package

    refuse_an_agent(run)
    now = run.clock or system_clock
    try:
        package = Package.read()
        if not only_refresh:
            _upgrade(run, package)
        problems = await _refresh(run, package, was, only_refresh)
    except (Refusal, OSError) as error:
        schedule.record(schedule.Outcome(now(), error.message if isinstance(error, Refusal) else str(error)))
        raise
    schedule.record(schedule.Outcome(now(), " ".join(problems) or None))
    if problems:
        raise click.exceptions.Exit(1)


def _upgrade(run: Invocation, package: "Package") -> None:
    """Returns only if there was nothing new."""
    from tallyboard.fleet.admin.update import installers, upgrade
    from tallyboard.fleet.admin.update.redaction import redact

    installer = installers.find(package, Path(sys.prefix))
    if not run.as_json:
        output.line(f"Updating from {redact(package.source)}, with {installer.name}.")
    if upgrade.upgrade(package, installer):
        words = ("update", "--refresh", "--was", package.version, *["--json"] * run.as_json)
        os.execv(PROGRAM[0], [*PROGRAM, *words, *["--as-operator"] * run.as_operator])


async def _refresh(run: Invocation, package: "Package", was: str | None, only_refresh: bool) -> list[str]:
    from tallyboard.fleet.admin.update import refresh

    try:
        files, notes, problems = refresh.clients()
    except Refusal as refusal:
        files, notes, problems = [], [], [refusal.message]
    # An editable install's code changes with no trace in its record.
    restarted, failures = await service.restart_outdated(None if package.is_editable else package.version)
    problems += failures
    if was:
        notes.append("Restart any client, `work` or server that you started yourself.")
    elif not only_refresh and "dir_info" in package.origin:
        notes.append("The folder has nothing new. If it is a clone, pull there first.")

    def for_people() -> None:
        if was:
            output.line(f"Updated from {was} to {package.version}.")
        else:
            output.line(
                f"Tallyboard is at {package.version}" + ("." if only_refresh else ", as its source is.")
            )
        for line in (
            *(f"refreshed {one}" for one in files),
            *(f"restarted {one}" for one in restarted),
            *notes,
        ):
            output.line(line)
        for problem in problems:
            output.warn(f"{problem} Fix that, then run `tallyboard update --refresh`.")

    reply = {
        "ok": not problems,
        "changed": was is not None,
        "was": was or package.version,
        "version": package.version,
        "refreshed": files,
        "restarted": restarted,
        "problems": problems,
        "notes": notes,
    }
    run.show(reply, for_people)
    return problems


COMMANDS = (update,)
