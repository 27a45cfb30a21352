"""What a new version does for the projects that this installation set up: `install` again, adding nothing."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.git import GitError, git
from tallyboard.fleet.clients.install import git_hook, launcher, manifest
from tallyboard.fleet.clients.install.clients import CLIENTS
from tallyboard.fleet.clients.install.config_entry import NOTICE, Unusable, is_ours
from tallyboard.fleet.clients.install.file_edits import peek
from tallyboard.fleet.clients.install.manifest import Manifest, Project
from tallyboard.fleet.clients.install.plan import Installation


class Refreshed(NamedTuple):
    files: list[str]
    notes: list[str]
    problems: list[str]


def clients() -> Refreshed:
    done = Refreshed([], [], [])
    ours = Path(launcher.this_command()[0]).parent.resolve()
    with manifest.locked():
        for key, project in Manifest.read().projects.items():
            if Path(project.command[0]).parent.resolve() == ours and (place := _place(key, project)):
                _refresh(Installation(place), done)
    return Refreshed(*([*dict.fromkeys(lines)] for lines in done))


def _place(key: str, project: Project) -> Place | None:
    """None if the project is gone."""
    for folder in _worktrees(Path(key)) if project.in_git else [Path(key)]:
        place = Place(folder.resolve(), find_checkout(folder))
        if folder.is_dir() and manifest.key(place) == key:
            return place
    return None


def _worktrees(common: Path) -> Iterator[Path]:
    if common.name == ".git":
        yield common.parent
    with suppress(GitError, OSError):
        # A submodule's.
        yield common / git(Checkout(common, common, common), "config", "core.worktree")
    # A bare repository's.
    for link in sorted(common.glob("worktrees/*/gitdir")):
        yield (link.parent / peek(link).strip()).parent


def _refresh(plan: Installation, done: Refreshed) -> None:
    root = plan.place.root
    for name in [name for name in plan.project.clients if name in CLIENTS]:
        client, scope = CLIENTS[name], plan.scope_of(name) or "user"
        paths = [part.path for part in client.parts(scope, root)]
        # The user took it out, or this is another branch or another profile of the client.
        if not (is_ours(found := peek(paths[0])) or NOTICE in found):
            done.notes.append(f"{paths[0]} has no Tallyboard, so {client.title} was left alone.")
            continue
        plan.add_client(name, is_refresh=True)
        if any(change.path in paths for change in plan.edits.changes()):
            done.notes.append(f"Restart {client.title}. {client.advice or ''}".strip())
            if scope == "project":
                done.notes.append(f"Commit the changed files in {root}.")
    with suppress(Unusable, GitError):
        checkout = plan.place.checkout
        if plan.project.guard and checkout and any(map(git_hook.has_guard, git_hook.slots(checkout))):
            plan.add_guard()
    done.files.extend(str(step.path) for step in plan.carry_out())
    done.problems.extend(f"Left {path} alone: {reason}." for path, reason in plan.problems.items())
