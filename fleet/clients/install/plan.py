"""What installing or uninstalling would change in one project, and making those changes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.git import Checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.git import GitError
from tallyboard.fleet.clients.install import codex_sandbox, git_hook, launcher, manifest
from tallyboard.fleet.clients.install.clients import CLIENTS
from tallyboard.fleet.clients.install.config_entry import NAME, NOTICE, ConfigEntry, Theirs, Unusable, is_ours
from tallyboard.fleet.clients.install.file_edits import FileEdits, Step, peek
from tallyboard.fleet.clients.install.git_config import GitSetting
from tallyboard.fleet.clients.install.manifest import Manifest, Project, Scope
from tallyboard.kernel import Refusal

SCOPES: tuple[Scope, ...] = ("user", "project")


class Installation:
    """Nothing is written before `carry_out`. A file that cannot be used stops only its own change."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.manifest = Manifest.read()
        self.project = self.manifest.projects.setdefault(
            manifest.key(place), Project(command=launcher.this_command(), in_git=place.checkout is not None)
        )
        # Why each file was left alone: for a fault, or because it is the user's.
        self.problems: dict[Path, str] = {}
        self.kept: dict[Path, str] = {}
        self.edits = FileEdits()
        self._others: list[Step] = []
        self._setting: list[Step] = []

    def scope_of(self, name: str) -> Scope | None:
        """The project's files count even if somebody else committed them."""
        if launcher.SETTING in peek(CLIENTS[name].parts("project", self.place.root)[0].path):
            return "project"
        return self.project.clients.get(name)

    def add_client(self, name: str, scope: Scope | None = None, *, is_refresh: bool = False) -> None:
        before = self.scope_of(name)
        self.project.clients[name] = scope = scope or before or "user"
        for part in CLIENTS[name].parts(scope, self.place.root):
            with self._about(part.path):
                # A cloned repository must not steer a write to some other file.
                if scope == "project" and not Path(os.path.realpath(part.path)).is_relative_to(
                    self.place.root
                ):
                    raise Unusable("a link leads it out of the project")
                undo = self.manifest.undo.get(str(part.path), {})
                text = part.add(self.edits.read(part.path), undo)
                self.edits.write(part.path, text, 0o600 if scope == "user" else 0o666)
                if text != peek(part.path) and NOTICE not in text:
                    self.manifest.undo[str(part.path)] = undo
            if part.path in self.problems:
                # Whole, though it may hold two parts.
                self.edits.discard(part.path)
        if name == "codex":
            self._open_boards_to_codex("" if is_refresh else str(Path(manifest.key(self.place), NAME)))
        if before and before != scope:
            # In both scopes, every hook would run twice.
            self._remove_unneeded([name], [before])

    def remove_clients(self, names: list[str]) -> None:
        for name in names:
            self.project.clients.pop(name, None)
        # A deleted repository must not keep the user's files installed for ever.
        self.manifest.projects = {
            key: one for key, one in self.manifest.projects.items() if os.path.exists(key)
        }
        if "codex" in names:
            self._open_boards_to_codex()
        self._remove_unneeded(names, SCOPES)
        if not any(one.clients for one in self.manifest.projects.values()):
            for path in set(self._leftovers()) - set(self.problems):
                self.kept[path] = (
                    "its client's folder is elsewhere now. Uninstall with the variable that names it"
                )

    def add_guard(self) -> None:
        checkout = self.place.checkout
        if checkout is None:
            raise Refusal("invalid", "The guard is a git hook, and this folder is in no git repository.")
        with self._about(checkout.common_dir / "config"):
            hook = git_hook.slots(checkout)[0]
            with self._about(hook):
                self._others += git_hook.add(hook, self.edits)
                self.project.guard = str(hook.parent)

    def remove_guard(self) -> None:
        if self.place.checkout is None:
            return
        hooks = git_hook.slots_in(Path(self.project.guard)) if self.project.guard else []
        self.project.guard = None
        with suppress(Unusable, GitError):
            hooks += git_hook.slots(self.place.checkout)
        # One folder of hooks may serve many repositories.
        in_use = {project.guard for project in self.manifest.projects.values()}
        for hook in dict.fromkeys(hooks):
            if str(hook.parent) not in in_use:
                with self._about(hook):
                    self._others += git_hook.remove(hook, self.edits)

    def set_team(self, setting: Step | None, marker: str | None = None) -> None:
        """For a board behind a server: a change to the user's setting, and the marker's text."""
        self._setting = [setting] if setting else []
        if marker is not None:
            with self._about(path := self.place.root / remote_config.MARKER):
                self.edits.write(path, marker)

    def steps(self) -> list[Step]:
        """The launcher comes before all that names it, and goes after."""
        own = self._own_files()
        theirs = [*self.edits.changes(), *self._others]
        if self.place.checkout is not None:
            theirs += self._settings(self.place.checkout)
        # The setting first, since a marker without it would stop every command.
        return self._setting + ([*theirs, *own] if self._is_last() else [*own, *theirs])

    def carry_out(self) -> list[Step]:
        done = []
        for step in self.steps():
            is_own = step.path.parent == manifest.folder()
            if is_own and step.verb == "delete" and self.problems:
                continue
            with self._about(step.path):
                step.make()
                done.append(step)
            if is_own and step.path in self.problems:
                break
        for folder in {step.path.parent for step in done if step.verb == "delete"}:
            self._tidy(folder)
        return done

    def _open_boards_to_codex(self, again: str = "") -> None:
        """Only in their default place: a folder that the user chose may hold more than a board."""
        boards = [
            str(Path(key, NAME))
            for key, one in self.manifest.projects.items()
            if one.clients.get("codex") == "user" and one.in_git and one.board is None and os.path.exists(key)
        ]
        path = CLIENTS["codex"].parts("user", self.place.root)[0].path
        undo = self.manifest.undo.get(str(path), {})
        if (boards or undo) and path not in self.problems:
            with self._about(path):
                if text := self.edits.read(path):
                    self.edits.write(path, codex_sandbox.with_boards(text, boards, undo, again), 0o600)
                if undo:
                    self.manifest.undo[str(path)] = undo

    def _tidy(self, folder: Path) -> None:
        with suppress(OSError):
            while str(folder) in self.manifest.made_folders or folder.name.startswith(NAME):
                folder.rmdir()
                folder = folder.parent

    def _is_last(self) -> bool:
        return not (
            any(one.clients or one.guard for one in self.manifest.projects.values()) or self._leftovers()
        )

    def _leftovers(self) -> list[Path]:
        """Files that will still name the launcher, such as those of a client's second profile."""
        after = {change.path: change.after or "" for change in self.edits.changes()}
        paths = map(Path, self.manifest.undo)
        return [path for path in paths if launcher.path().name in after.get(path, peek(path))]

    def _own_files(self) -> list[Step]:
        installed = self.manifest
        installed.projects = {key: one for key, one in installed.projects.items() if one.clients or one.guard}
        installed.made_folders = sorted(
            {*filter(os.path.isdir, installed.made_folders), *map(str, self.edits.new_folders())}
        )
        own, is_last = FileEdits(), self._is_last()
        for path, text, mode in (
            (manifest.path(), installed.model_dump_json(indent=2, by_alias=True) + "\n", 0o600),
            (launcher.idle_path(), launcher.idle_text(), 0o600),
            (launcher.path(), launcher.script(installed), 0o700),
        ):
            with self._about(path):
                own.write(path, None if is_last else text, mode)
        return [*own.changes()]

    def _settings(self, checkout: Checkout) -> list[Step]:
        steps: list[Step] = []
        for name, is_wanted in (
            (launcher.SETTING, self.project.clients or self.project.guard),
            (git_hook.SETTING, self.project.guard),
        ):
            with self._about(checkout.common_dir / "config"):
                steps += GitSetting.changes(checkout, name, str(launcher.path()) if is_wanted else "")
        return steps

    def _remove_unneeded(self, names: list[str], scopes: Iterable[Scope]) -> None:
        needed = {os.path.realpath(part.path) for part in self._needed(names)}
        for scope in scopes:
            parts = [part for name in names for part in CLIENTS[name].parts(scope, self.place.root)]
            unneeded = [part for part in parts if os.path.realpath(part.path) not in needed]
            for part in reversed(unneeded):
                found = peek(part.path)
                if is_ours(found) or NOTICE in found:
                    with self._about(part.path):
                        text = self.edits.read(part.path)
                        self.edits.write(
                            part.path, text and part.remove(text, self.manifest.undo.get(str(part.path)))
                        )
            for part in unneeded:
                if part.path not in self.problems:
                    self.manifest.undo.pop(str(part.path), None)

    def _needed(self, changing: list[str]) -> Iterator[ConfigEntry]:
        for name, client in CLIENTS.items():
            if any(project.clients.get(name) == "user" for project in self.manifest.projects.values()):
                yield from client.parts("user", self.place.root)
            if (self.project.clients.get(name) if name in changing else self.scope_of(name)) == "project":
                yield from client.parts("project", self.place.root)

    @contextmanager
    def _about(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Theirs as reason:
            self.kept[path] = str(reason)
        except (Unusable, GitError) as reason:
            self.problems[path] = str(reason)
        except OSError as error:
            self.problems[path] = f"it cannot be written ({error.strerror})"
