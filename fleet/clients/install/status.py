"""How each client's config stands. Looking changes nothing."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.git import GitError
from tallyboard.fleet.clients.install import git_hook, launcher, manifest
from tallyboard.fleet.clients.install.clients import CLIENTS
from tallyboard.fleet.clients.install.config_entry import NAME, Unusable
from tallyboard.fleet.clients.install.file_edits import peek
from tallyboard.fleet.clients.install.plan import Installation
from tallyboard.kernel import Refusal

State = Literal["installed", "not_installed", "stale", "unparseable", "command_not_found"]

_NAMED = 3


class Finding(NamedTuple):
    # A `--client` value, `guard`, or `install` for the record of installs itself.
    client: str
    state: State
    # A whole sentence, which names the client.
    message: str
    path: Path | None = None
    # The command that mends it. None if all is well.
    mend: str | None = None
    # What the client runs, in the project, to start the MCP server.
    server: tuple[str, ...] = ()


def inspect(repo_root: Path | str) -> list[Finding]:
    """About each client that is detected or installed, and about the guard if it was asked for."""
    folder = Path(repo_root).resolve()
    place = Place(folder, find_checkout(folder))
    try:
        return [
            *(one for name in CLIENTS for one in _client(Installation(place), name)),
            *_guard(Installation(place)),
        ]
    except Refusal as refusal:
        return [Finding("install", "unparseable", refusal.message, manifest.path(), "tallyboard install")]


def _client(plan: Installation, name: str) -> Iterator[Finding]:
    client, scope, mend = CLIENTS[name], plan.scope_of(name), f"tallyboard install --client {name}"
    is_recorded = name in plan.project.clients
    if scope is None and not client.is_detected():
        return
    plan.add_client(name)
    for path, reason in plan.problems.items():
        yield Finding(name, "unparseable", f"{client.title}: mend {path} first, as {reason}.", path, mend)
    if plan.problems:
        return
    if scope is None:
        yield Finding(name, "not_installed", f"{client.title} is not set up for this project.", None, mend)
        return
    config = client.parts(scope, plan.place.root)[0].path
    missing = _missing(plan) if is_recorded else None if shutil.which(NAME) else NAME
    stale = [change.path for change in plan.draft.changes()]
    if is_recorded and not missing:
        stale += _stale_launcher(plan)
    if missing:
        message = f"{client.title} starts {missing}, which is not found."
        yield Finding(name, "command_not_found", message, config, mend)
    elif stale:
        named = ", ".join(map(str, stale[:_NAMED])) + (" and more" if len(stale) > _NAMED else "")
        yield Finding(name, "stale", f"{client.title}: missing or out of date: {named}.", stale[0], mend)
    else:
        server = tuple(launcher.words(scope, name, "mcp"))
        yield Finding(name, "installed", f"{client.title} is set up, in {config}.", config, None, server)


def _guard(plan: Installation) -> Iterator[Finding]:
    mend = "tallyboard guard install"
    if plan.project.guard is None or plan.place.checkout is None:
        return
    try:
        hook = git_hook.slots(plan.place.checkout)[0]
        git_hook.add(hook, plan.draft)
    except (Unusable, GitError) as reason:
        yield Finding("guard", "unparseable", f"The guard's hook cannot run: {reason}.", None, mend)
        return
    if missing := _missing(plan):
        yield Finding(
            "guard", "command_not_found", f"The guard starts {missing}, which is not found.", hook, mend
        )
    elif not git_hook.has_guard(hook):
        yield Finding("guard", "stale", f"The guard is no longer in {hook}.", hook, mend)
    elif not git_hook.is_current(hook):
        yield Finding("guard", "stale", f"The guard's line in {hook} is out of date.", hook, mend)
    else:
        yield Finding("guard", "installed", f"The guard is in {hook}.", hook)


def _missing(plan: Installation) -> str | None:
    programs = (str(launcher.path()), plan.project.command[0])
    return next((program for program in programs if not os.access(program, os.X_OK)), None)


def _stale_launcher(plan: Installation) -> list[Path]:
    texts = {launcher.path(): launcher.script(plan.book), launcher.idle_path(): launcher.idle_text()}
    return [path for path, text in texts.items() if peek(path) != text]
