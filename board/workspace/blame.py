"""What git knows of a line or a commit. It only offers commits: the journal says whose they are."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.workspace.git import COMMIT, git_environment
from tallyboard.kernel import Refusal

# The marks of `land --reset`: the branches that keep old tips, and its message in a commit or the reflog.
BEFORE_RESET = "tallyboard/before-reset/"
AFRESH = "Start afresh"

# Bounds of the search for what a commit was copied from.
_PATHS_COMPARED = 2000
_COMMITS_COMPARED = 2000
_HEADER = re.compile(rf"({COMMIT.pattern}) ([0-9]+) [0-9]+")


class Line(NamedTuple):
    text: str
    # The commit that wrote it, which is None until it is committed, and where it stood there.
    commit: str | None
    path: str
    number: int


class History(NamedTuple):
    """Of the repository whose checkout is `root`. Paths count from there."""

    root: Path

    def commit(self, name: str) -> str | None:
        return (
            self._git("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}") or ""
        ).strip() or None

    def summary(self, commit: str) -> str:
        return (self._git("log", "-1", "--no-show-signature", "--format=%an: %s", commit, "--") or "").strip()

    def contains(self, commit: str, ancestor: str) -> bool:
        return self._git("merge-base", "--is-ancestor", ancestor, commit) is not None

    def set_aside(self, commit: str, target: str) -> str | None:
        """The branch that keeps a commit which `land --reset` took off the target."""
        options = ("--format=%(refname:lstrip=2)", f"--contains={commit}", f"refs/heads/{BEFORE_RESET}")
        kept = (self._git("for-each-ref", *options) or "").split()
        if not kept or (tip := self.commit(target)) is None:
            return None
        # A remote's target is never forced, so there the old tip stays in history, as a second parent.
        afresh = self._git(
            "rev-list", "--first-parent", "--merges", f"--grep=^{AFRESH}$", tip, f"^{commit}", "--"
        )
        is_off = not self.contains(tip, commit) or any(
            self.contains(f"{one}^2", commit) and not self.contains(f"{one}^1", commit)
            for one in (afresh or "").split()
        )
        return kept[0] if is_off else None

    def has_had(self, commit: str, path: str) -> bool:
        """Whether the checkout's branch ever had the file exactly as that commit has it."""
        blob = (self._git("rev-parse", "-q", "--verify", f"{commit}:{path}") or "").strip()
        return bool(
            blob and self._git("log", "-1", "--format=%H", f"--find-object={blob}", "HEAD", "--", path)
        )

    def texts(self, commit: str | None, path: str) -> list[str]:
        """The file's lines in a commit, or in the checkout. No lines, if it has no such file."""
        if commit is not None:
            whole = self._git("cat-file", "blob", f"{commit}:{path}") or ""
        else:
            file = self.root / path
            whole = os.fsdecode(file.read_bytes()) if file.is_file() else ""
        return [text.removesuffix("\r") for text in whole.removesuffix("\n").split("\n")] if whole else []

    def blame(self, commit: str | None, path: str) -> list[Line]:
        """Every line of the file in a commit, or in the checkout."""
        report = self._git("blame", "--line-porcelain", "--no-textconv", *filter(None, [commit]), "--", path)
        if report is None and commit is None:
            # Git does not know the file.
            return [Line(text, None, path, n) for n, text in enumerate(self.texts(None, path), 1)]
        lines, origin = [], Line("", None, path, 0)
        for row in (report or "").split("\n"):
            if row.startswith("\t"):
                lines.append(origin._replace(text=row[1:].removesuffix("\r")))
            elif header := _HEADER.match(row):
                origin = Line("", header[1] if header[1].strip("0") else None, path, int(header[2]))
            elif row.startswith("filename "):
                origin = origin._replace(path=_unquoted(row.removeprefix("filename ")))
        return lines

    def merges_of(self, commit: str, also: Iterable[str] = ()) -> list[str]:
        """The merges that brought the commit into a branch which lacked it, oldest first.

        `also` names merges to try that no branch may lead to any more.
        """
        rows = self._git(
            *("rev-list", "--ignore-missing", "--ancestry-path", "--topo-order", "--reverse", "--parents"),
            *("--all", "--reflog", *also, f"^{commit}", "--"),
        )
        family = [row.split() for row in (rows or "").splitlines()]
        have_it = {commit, *(row[0] for row in family)}
        return [row[0] for row in family if row[1] not in have_it]

    def originals(self, commit: str) -> list[str]:
        """The earlier commits outside its history whose new lines it mostly repeats, newest first."""
        changed = self._git("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit, "--") or ""
        if not (paths := changed.split("\0")[:-1][:_PATHS_COMPARED]):
            return []
        own = self._changed_lines("-1", commit, "--")[commit]
        made = (self._git("log", "-1", "--no-show-signature", "--format=%cI", commit, "--") or "").strip()
        others = self._changed_lines(
            *(f"--max-count={_COMMITS_COMPARED}", f"--until={made}", "--full-history", "--full-diff"),
            *("--all", "--reflog", f"^{commit}", "--", *paths),
        )
        found = []
        for other, lines in others.items():
            new = {one for one in lines if one[1].startswith("+")} or lines
            if 2 * len(new & own) > len(new) and not self.contains(other, commit):
                found.append(other)
        return found

    def _changed_lines(self, *arguments: str) -> dict[str, set[tuple[str, str]]]:
        """For each commit of a `git log`, its files' headers with each line that was added or removed."""
        options = ("--no-merges", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color", "-U0")
        log = self._git("log", "--no-show-signature", "--format=%H", *options, *arguments) or ""
        found: dict[str, set[tuple[str, str]]] = {}
        lines: set[tuple[str, str]] = set()
        file = ""
        for row in log.split("\n"):
            if COMMIT.fullmatch(row):
                lines = found[row] = set()
            elif row.startswith("diff --git "):
                file = row
            elif row.startswith(("+", "-")) and row[1:].strip() and not row.startswith(("+++ ", "--- ")):
                lines.add((file, row.rstrip()))
        return found

    def _git(self, *arguments: str) -> str | None:
        """None if git says no."""
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", *arguments],
                cwd=self.root,
                env=git_environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except FileNotFoundError:
            raise Refusal("unavailable", "Git is not installed. Install it, or ask about a file.") from None
        return os.fsdecode(done.stdout) if done.returncode == 0 else None


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))


def same_lines(one: Sequence[str], other: Sequence[str]) -> dict[int, int]:
    """For each line that two versions of a file share, its number in the one and in the other."""
    blocks = SequenceMatcher(None, one, other).get_matching_blocks()
    return {block.a + n: block.b + n for block in blocks for n in range(1, block.size + 1)}
