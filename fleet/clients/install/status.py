"""How each client's config stands. Looking changes nothing."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.git import GitError
from tallyboard.fleet.clients.install import git_hook, launcher, manifest
from tallyboard.fleet.clients.install.clients import CLIENTS
from tallyboard.fleet.clients.install.config_entry import NAME, ConfigEntry, Unusable, is_ours
from tallyboard.fleet.clients.install.file_edits import peek
from tallyboard.fleet.clients.install.json_config import JsonServer
from tallyboard.fleet.clients.install.plan import Installation
from tallyboard.fleet.clients.install.toml_config import TomlServer
from tallyboard.kernel import Refusal

State = Literal["installed", "not_installed", "stale", "unparseable", "command_not_found"]

_NAMED = 3


class InstallStatus(NamedTuple):
    # A `--client` value, `guard`, or `install` for the record of installs itself.
    client: str
    state: State
    # A whole sentence, which names the client.
    message: str
    path: Path | None = None
    # The command that fixes it. None if all is well.
    fix: str | None = None
    # What the client runs, in the project, to start the MCP server.
    server: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}


def inspect(repo_root: Path | str) -> list[InstallStatus]:
    """About each client that is detected or installed, and about the guard if it was asked for."""
    folder = Path(repo_root).resolve()
    place = Place(folder, find_checkout(folder))
    try:
        return [
            *(one for name in CLIENTS for one in _client(Installation(place), name)),
            *_guard(Installation(place)),
        ]
    except Refusal as refusal:
        return [
            InstallStatus("install", "unparseable", refusal.message, manifest.path(), "tallyboard install")
        ]


def _client(plan: Installation, name: str) -> Iterator[InstallStatus]:
    client, scope, fix = CLIENTS[name], plan.scope_of(name), f"tallyboard install --client {name}"
    is_recorded = name in plan.project.clients
    if scope is None and not client.is_detected():
        return
    plan.add_client(name, is_refresh=True)
    for path, reason in plan.problems.items():
        yield InstallStatus(name, "unparseable", f"{client.title}: fix {path} first, as {reason}.", path, fix)
    if plan.problems:
        return
    if scope is None:
        yield InstallStatus(
            name, "not_installed", f"{client.title} is not set up for this project.", None, fix
        )
        return
    first = client.parts(scope, plan.place.root)[0]
    config = first.path
    missing = _missing(plan) if is_recorded else None if shutil.which(NAME) else NAME
    stale = [change.path for change in plan.edits.changes()]
    if is_recorded and not missing:
        stale += _stale_launcher(plan)
    if missing:
        message = f"{client.title} starts {missing}, which is not found."
        yield InstallStatus(name, "command_not_found", message, config, fix)
    elif stale:
        named = ", ".join(map(str, stale[:_NAMED])) + (" and more" if len(stale) > _NAMED else "")
        yield InstallStatus(name, "stale", f"{client.title}: missing or out of date: {named}.", stale[0], fix)
    else:
        # What the user has added counts. What a repository's files add is not run on their word.
        entry = _entry(first, peek(config)) if scope == "user" else {}
        server = _words(entry) or tuple(launcher.words(scope, name, "mcp"))
        message = f"{client.title} is set up, in {config}."
        yield InstallStatus(name, "installed", message, config, None, server, _variables(entry))


def _entry(part: ConfigEntry, text: str) -> dict[str, Any]:
    found = part.present(text) if isinstance(part, JsonServer | TomlServer) else None
    return found if isinstance(found, dict) and is_ours(found) else {}


def _words(entry: Mapping[str, Any]) -> tuple[str, ...]:
    command = entry.get("command", [])
    return tuple(map(str, command if isinstance(command, list) else [command, *entry.get("args", ())]))


def _variables(entry: Mapping[str, Any]) -> dict[str, str]:
    """Less those that the client would fill in."""
    given = entry.get("env") or entry.get("environment")
    pairs = given.items() if isinstance(given, dict) else ()
    return {name: value for name, value in pairs if isinstance(value, str) and not {"$", "{"} & set(value)}


def _guard(plan: Installation) -> Iterator[InstallStatus]:
    fix = "tallyboard guard install"
    if plan.project.guard is None or plan.place.checkout is None:
        return
    try:
        hook = git_hook.slots(plan.place.checkout)[0]
        git_hook.add(hook, plan.edits)
    except (Unusable, GitError) as reason:
        yield InstallStatus("guard", "unparseable", f"The guard's hook cannot run: {reason}.", None, fix)
        return
    if missing := _missing(plan):
        yield InstallStatus(
            "guard", "command_not_found", f"The guard starts {missing}, which is not found.", hook, fix
        )
    elif not git_hook.has_guard(hook):
        yield InstallStatus("guard", "stale", f"The guard is no longer in {hook}.", hook, fix)
    elif not git_hook.is_current(hook):
        yield InstallStatus("guard", "stale", f"The guard's line in {hook} is out of date.", hook, fix)
    else:
        yield InstallStatus("guard", "installed", f"The guard is in {hook}.", hook)


def _missing(plan: Installation) -> str | None:
    programs = (str(launcher.path()), plan.project.command[0])
    return next((program for program in programs if not os.access(program, os.X_OK)), None)


def _stale_launcher(plan: Installation) -> list[Path]:
    texts = {launcher.path(): launcher.script(plan.manifest), launcher.idle_path(): launcher.idle_text()}
    return [path for path, text in texts.items() if peek(path) != text]
