"""A git worktree that is reused. Of an earlier use only ignored files stay, and no work is lost."""

import hashlib
import json
import os
import secrets
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import files, folders
from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet import copies, git, shell, submodules
from tallyboard.fleet.config import Config
from tallyboard.kernel import Refusal

_RECORD = "tallyboard.json"
# The names of the copied files. Unlike the record, it is also there without a branch.
_COPIES = "tallyboard.copies"
_SAVED = "refs/heads/tallyboard/saved/"
# What a command that was stopped in the middle of a git command leaves.
_LOCKS = ("index.lock", "HEAD.lock")
_UNFINISHED = ("rebase-merge", "rebase-apply", "sequencer")
_CHECKOUT = ("checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach")
_MERGE = ("merge", "--no-edit", "--ff", "--no-gpg-sign", "--no-verify-signatures", "--no-autostash")


class SetupFailed(Refusal):
    def __init__(self, command: str, result: shell.Result, log: Path) -> None:
        said = " ".join(shell.tail(log, 300).split())
        message = f"The set-up `{command}` {result.verdict}{said and ': '}{said}. Its output is in {log}."
        super().__init__("unavailable", message)
        self.command, self.result, self.log = command, result, log


class Saved(NamedTuple):
    commit: str
    # Work that no commit of this repository can hold, and where it is kept.
    elsewhere: list[str]
    # The files of a conflict that was left exactly as it was given.
    untouched: list[str]


@dataclass
class _Record:
    """In the worktree's own git folder, for whoever finds it after a crash."""

    # Where its work belongs. None once that has been saved.
    branch: str | None
    base: str
    copied: list[str] = field(default_factory=list)
    # What the set-up made or changed and git does not ignore, with each file's stamp.
    made: dict[str, list[int]] = field(default_factory=dict)
    conflicts: dict[str, list[int]] = field(default_factory=dict)


def home(checkout: Checkout, config: Config) -> Path:
    """The folder of a repository's worktrees."""
    digest = hashlib.sha256(os.fsencode(checkout.common_dir)).hexdigest()[:6]
    project = f"{Place(checkout.worktree, checkout).project}-{digest}"
    return (config.worktree_dir or folders.state() / "worktrees" / project).resolve()


def _stamp(path: Path) -> list[int]:
    with suppress(OSError):
        status = path.lstat()
        return [status.st_size, status.st_mtime_ns, status.st_mode]
    return []


class Worktree:
    """Only one process at a time may use that of a given name."""

    def __init__(self, checkout: Checkout, name: str, config: Config) -> None:
        self.path = home(checkout, config) / name
        self.setup_log = self.path.with_name(f"{name}.setup.log")
        # For the set-up.
        self.env: Mapping[str, str] = {}
        self._origin, self._config = checkout, config
        self._copied: list[str] = []

    @property
    def checkout(self) -> Checkout | None:
        """None unless the folder is a worktree of our repository."""
        found = find_checkout(self.path)
        is_ours = found and (found.worktree, found.common_dir) == (self.path, self._origin.common_dir)
        return found if is_ours else None

    @property
    def branch(self) -> str | None:
        """The branch whose work may be here, not yet saved."""
        return record.branch if (record := self._read()) else None

    async def switch(self, commit: str, branch: str | None = None, *, setup: bool = True) -> None:
        """Leaves exactly `commit`, detached or on `branch`, which is moved there. May raise SetupFailed.

        What is done in it counts as work, and is saved later, only if it is given a branch.
        """
        if self.checkout is None:
            await self._add(commit)
        elif (record := self._read()) and not await self._is_as_it_was_left(record):
            await self.save("Work that was found in a worktree")
        (self._git_dir / _RECORD).unlink(missing_ok=True)
        self._unlock()
        for name in _UNFINISHED:
            shutil.rmtree(self._git_dir / name, ignore_errors=True)
        copies.remove(self.path, self._git_dir / _COPIES)
        await self._git(*_CHECKOUT, commit)
        await self._git("clean", "-ffdq")
        await submodules.update(self.path, self._origin.worktree)
        self._copied = await copies.bring(
            self._origin.worktree, self.path, self._config, self._git_dir / _COPIES
        )
        if setup:
            await self.set_up()
        if branch:
            await self._attach(branch, commit)

    async def _attach(self, branch: str, base: str) -> _Record:
        made = await self._changed() if self._config.setup else {}
        # Not `checkout -B`, which reads all other worktrees, and fails on one that is being made.
        await self._git("update-ref", "-m", "tallyboard", f"refs/heads/{branch}", "HEAD")
        # First, or after a kill the branch would look like one that the person has checked out.
        self._write(record := _Record(branch, base, self._copied, made))
        await self._git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        return record

    async def set_up(self) -> None:
        """Each time, since only the command knows what it depends on."""
        if command := self._config.setup:
            result = await shell.run(
                command, self.path, self.setup_log, self._config.check_timeout_s, self.env
            )
            if not result.ok:
                raise SetupFailed(command, result, self.setup_log)

    async def resume(self, branch: str, earlier: list[str], target: str) -> list[str]:
        """After `switch`: goes on from `earlier` commits on `branch`, with `target` merged in.

        Gives the files that conflict. Then the merge is left open, for an edit and a commit to finish.
        """
        await self._git(*_CHECKOUT, earlier[0])
        for other in earlier[1:]:
            await self._take_in(other)
        record = await self._attach(branch, target)
        options = (
            "--allow-unrelated-histories",
            "--no-rerere-autoupdate",
            "-m",
            f"Merge the target into {branch}",
        )
        merged = await self._git(*_MERGE, *options, target, check=False)
        conflicts = await self._unmerged()
        if not merged.ok and not conflicts:
            raise Refusal("unavailable", f"Git cannot merge in {self.path} ({merged.err}). Fix that first.")
        # The earlier work may have broken these. It is then for the command to repair.
        with suppress(Refusal):
            await submodules.update(self.path, self._origin.worktree)
        if self._config.setup and not conflicts:
            with suppress(SetupFailed):
                await self.set_up()
            record.made = await self._changed()
        record.conflicts = await self._changed() if conflicts else {}
        self._write(record)
        return conflicts

    async def environment(self) -> dict[str, str]:
        """For a command that works here: it makes git ignore the copied files."""
        record = self._read()
        if not (record and record.copied):
            return {}
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
        own = Path((await self._git("config", "--path", "core.excludesFile", check=False)).out or usual)
        lines = ("/" + "".join(c if c.isalnum() or c == "/" else f"\\{c}" for c in n) for n in record.copied)
        ignored = self._git_dir / "tallyboard.ignore"
        ignored.write_bytes(
            b"\n".join([own.read_bytes() if own.is_file() else b"", *map(os.fsencode, lines)])
        )
        # Not GIT_CONFIG_KEY_0, since some clients hide variables with KEY in their names.
        setting = shlex.quote(f"core.excludesFile={ignored} ")[:-2] + "'"
        return {"GIT_CONFIG_PARAMETERS": f"{os.environ.get('GIT_CONFIG_PARAMETERS', '')} {setting}".strip()}

    async def save(self, message: str) -> Saved:
        """Commits all that is here, and lets go of the branch."""
        saved = await self._commit_all(message)
        await self.detach()
        return saved

    async def _commit_all(self, message: str) -> Saved:
        """Puts all that is here on the worktree's branch, wherever HEAD has gone, and checks that out."""
        record = self._read()
        if record is None:
            raise Refusal("unavailable", f"The worktree {self.path} was removed while it was in use.")
        self._unlock(record.branch)
        elsewhere = await submodules.save(self.path, message) + await self._move_repositories_out()
        untouched = await self._unmerged() if record.conflicts else []
        if untouched and await self._changed() == record.conflicts:
            # So that the markers do not enter its history.
            await self._git("reset", "--quiet", "--hard")
        else:
            untouched = []
        head = await git.resolve(self.path, "HEAD")
        commit = await self._commit(record, head, message)
        if record.branch is None:
            if commit != record.base:
                await self._git("update-ref", f"{_SAVED}{commit[:12]}", commit)
                await git.sync(self._origin, f"{_SAVED}{commit[:12]}")
                await self._git("update-ref", "--no-deref", "HEAD", commit)
            return Saved(commit, elsewhere, untouched)
        ref = f"refs/heads/{record.branch}"
        spare = None
        is_on_it = self.checkout is not None and self.checkout.facts().get("branch") == record.branch
        if not is_on_it and (tip := await git.resolve(self.path, ref)) and tip != commit:
            # In case we are killed while the files are those of neither.
            await self._git("update-ref", spare := f"{_SAVED}{commit[:12]}", commit)
            await self._git(*_CHECKOUT, tip)
            commit = await self._take_in(commit)
        commit = await self._without_copies(record, commit, message)
        await git.sync(self._origin)
        if commit != head or not is_on_it:
            await self._git("update-ref", "-m", message, ref, commit)
            await self._git("symbolic-ref", "HEAD", ref)
            await self._git("reset", "--quiet")
        await git.sync(self._origin, ref)
        if spare:
            await self._git("update-ref", "-d", spare)
        return Saved(commit, elsewhere, untouched)

    async def detach(self) -> None:
        """Lets go of the branch. What is done here from now on is saved under `tallyboard/saved/`."""
        if record := self._read():
            record.branch, record.base = None, await git.resolve(self.path, "HEAD") or record.base
            record.conflicts = {}
            await self._git("update-ref", "--no-deref", "HEAD", record.base)
            self._write(record)

    async def is_intact(self) -> bool:
        """After a restart of the machine: whether it was idle, and has the files that it had then."""
        record = self._read()
        if not self.checkout or self.path not in self._origin.worktrees()[1:] or (record and record.branch):
            return False
        # It would vouch for a torn file that has the right size and time.
        (self._git_dir / "index").unlink(missing_ok=True)
        try:
            await self._git("read-tree", "HEAD")
            return await self._is_as_it_was_left(record) if record else not await self._changed()
        except git.GitError:
            return False

    async def _is_as_it_was_left(self, record: _Record) -> bool:
        if record.branch or not self.checkout or self.checkout.facts().get("commit") != record.base:
            return False
        changed = await self._changed()
        return all(name in record.copied or record.made.get(name) == changed[name] for name in changed)

    async def _commit(self, record: _Record, head: str | None, message: str) -> str:
        """It moves no branch, since the one that is checked out may be the person's."""
        added = await self._git("add", "--all", check=False)
        if not added.ok:
            raise Refusal("unavailable", f"The work in {self.path} cannot be saved ({added.err}). Fix that.")
        made = [name for name, stamp in record.made.items() if _stamp(self.path / name) == stamp]
        await self._unstage(head or record.base, [*record.copied, *made])
        tree = (await self._git("write-tree")).out
        parents = [head] if head else []
        with suppress(FileNotFoundError):
            parents += (self._git_dir / "MERGE_HEAD").read_text().split()
        if parents == [head] and head and tree == (await self._git("rev-parse", f"{head}^{{tree}}")).out:
            return head
        return await self._commit_tree(tree, parents, message)

    async def _commit_tree(self, tree: str, parents: list[str], message: str) -> str:
        words = [word for parent in parents for word in ("-p", parent)]
        return (await self._git("commit-tree", *words, tree, stdin=f"{message}\n")).out

    async def _unstage(self, commit: str, names: list[str]) -> None:
        if names:
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            await self._git("--literal-pathspecs", "reset", "-q", *listed, commit, stdin="\0".join(names))

    async def _take_in(self, other: str) -> str:
        """Merges another line of the same task's work, which wins where the two disagree."""
        if not (await self._git(*_MERGE, "-Xtheirs", other, check=False)).ok:
            both = await self._commit_tree(f"{other}^{{tree}}", ["HEAD", other], "Join the task's work")
            await self._git("reset", "--quiet", "--hard", both)
        return (await self._git("rev-parse", "HEAD")).out

    async def _without_copies(self, record: _Record, commit: str, message: str) -> str:
        """If the command has forced a copied file into a commit, its commits become one without it."""
        if not (leaked := await copies.committed(self._origin.worktree, self._config, record.base, commit)):
            return commit
        fork = (await self._git("merge-base", record.base, commit, check=False)).out or record.base
        await self._git("read-tree", commit)
        await self._unstage(fork, leaked)
        return await self._commit_tree((await self._git("write-tree")).out, [fork], message)

    async def _move_repositories_out(self) -> list[str]:
        """Git would commit only a pointer to a repository inside the worktree, and then delete it."""
        record, kept = self._read(), []
        for name in (await self._git("ls-files", "-z", "--others", "--exclude-standard")).names:
            if name.endswith("/"):
                if record and name in record.made:
                    shutil.rmtree(self.path / name)
                    continue
                place = self.path.parent / "saved" / secrets.token_hex(4) / name
                place.parent.mkdir(parents=True)
                kept.append(f"the repository {shutil.move(self.path / name, place)}")
        return kept

    async def _unmerged(self) -> list[str]:
        return (await self._git("diff", "--name-only", "-z", "--diff-filter=U")).names

    async def _changed(self) -> dict[str, list[int]]:
        rows = await self._git(
            "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none"
        )
        return {row[3:]: _stamp(self.path / row[3:]) for row in rows.names}

    async def _add(self, commit: str) -> None:
        async with git.locked(self._origin, "worktrees"):
            # Git remembers a worktree whose folder was deleted, and --force takes its place.
            add = ("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", "--detach")
            await git.run(self._origin.worktree, *add, str(self.path), commit)

    def _unlock(self, branch: str | None = None) -> None:
        for name in _LOCKS:
            (self._git_dir / name).unlink(missing_ok=True)
        if branch:
            with suppress(OSError):
                (self._origin.common_dir / f"refs/heads/{branch}.lock").unlink()

    @property
    def _git_dir(self) -> Path:
        if (checkout := self.checkout) is None:
            raise Refusal(
                "unavailable", f"{self.path} is no longer a worktree. Move it away, then run again."
            )
        return checkout.git_dir

    async def _git(self, *arguments: str, check: bool = True, stdin: str = "") -> git.Result:
        # By name, so that git can never fall back on a repository further up.
        place = {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(self.path)}
        return await git.run(self.path, *arguments, check=check, stdin=stdin, env=place)

    def _read(self) -> _Record | None:
        with suppress(Refusal, FileNotFoundError):
            return _Record(**json.loads((self._git_dir / _RECORD).read_bytes()))
        return None

    def _write(self, record: _Record) -> None:
        with files.atomic_write(self._git_dir / _RECORD) as file:
            file.write(json.dumps(asdict(record)).encode())
