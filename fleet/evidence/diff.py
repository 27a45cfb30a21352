"""A task's diff for a person to read: bounded, with every cut named, and nothing in it invisible."""

import asyncio
import os
import re
from itertools import islice
from typing import NotRequired, TypedDict

from tallyboard.board.render.reply import compact, maybe
from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.evidence import change
from tallyboard.fleet.evidence.change import Basis, Change, Work
from tallyboard.fleet.evidence.scratch import Scratch, borrowing
from tallyboard.kernel import Refusal, clip

FILES = 500
COMMITS = 100
# In all, for each file among the others, and for one that is asked for alone.
LINES, FILE_LINES, ALONE_LINES = 4000, 500, 10_000
LINE_CHARS = 1000

_CHAR_BYTES = 4
_DIFF = ("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_STATUS = {"A": "added", "D": "deleted", "R": "renamed"}
_KINDS = {"100644": "file", "100755": "executable", "120000": "link", "160000": "submodule"}
_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
# Controls, and what turns or hides text: with them, code can read otherwise than it runs.
_UNSEEN = re.compile(
    "[\0-\x08\n-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


class File(TypedDict):
    path: str
    status: str
    old_path: NotRequired[str]
    # Unless it is an ordinary file before and after.
    kind: NotRequired[str]
    # Absent where it is binary, or too large for git to compare.
    added: NotRequired[int]
    removed: NotRequired[int]
    # Those of a unified diff, from its first @@.
    lines: NotRequired[list[str]]
    # The added and removed lines that are not among them, and how many of them were shortened.
    lines_cut: NotRequired[int]
    lines_shortened: NotRequired[int]


class Commit(TypedDict):
    id: str
    author: str
    subject: str


class Diff(TypedDict):
    basis: Basis
    # Shows all of it in a terminal.
    command: str
    commits: list[Commit]
    commit_count: int
    files: list[File]
    file_count: int
    added: int
    removed: int
    conflicts: list[str]
    conflict_count: int


async def read(checkout: Checkout, work: Work, only: str | None = None) -> Diff:
    """`only` picks one of the files that git has listed, and is itself never given to git."""
    with borrowing(checkout, work.commit) as scratch:
        found = await change.find(scratch, work)
        listed = (await scratch.run(*_DIFF, "-z", "--raw", "--numstat", found.old, found.new)).out
        patch, is_whole, status = await scratch.start_of(*_DIFF, "-p", found.old, found.new)
        every = await asyncio.to_thread(_files, listed, patch, is_whole and not status)
        chosen = [one for one in every if only in (None, one[0]["path"])][:FILES]
        if only is not None and not chosen:
            raise Refusal("not_found", "That file is no longer part of this change.")
        bounds = (LINES, FILE_LINES) if only is None else (ALONE_LINES, ALONE_LINES)
        files = await asyncio.to_thread(_with_lines, chosen, *bounds)
        return Diff(
            basis=found.basis,
            command=f"git diff {found.span}",
            commits=await _commits(scratch, found),
            commit_count=int(await scratch.read("rev-list", "--count", *found.commits, "--")),
            files=files,
            file_count=len(every),
            added=sum(file.get("added", 0) for file, _ in every),
            removed=sum(file.get("removed", 0) for file, _ in every),
            conflicts=[*map(_shown, found.conflicts[:FILES])],
            conflict_count=len(found.conflicts),
        )


def _shown(text: str | bytes) -> str:
    readable = os.fsencode(text).decode(errors="backslashreplace")
    return _UNSEEN.sub(lambda found: "␍" if found[0] == "\r" else f"⟨U+{ord(found[0]):04X}⟩", readable)


async def _commits(scratch: Scratch, found: Change) -> list[Commit]:
    """The newest, oldest first."""
    options = (
        "-z",
        "--reverse",
        f"--max-count={COMMITS}",
        "--format=%H%x00%<(80,trunc)%an%x00%<(200,trunc)%s",
    )
    fields = iter((await scratch.run("log", *options, *found.commits, "--")).out.split("\0"))
    return [
        Commit(id=commit, author=_shown(author.rstrip()), subject=_shown(subject.rstrip()))
        for commit, author, subject in zip(fields, fields, fields, strict=False)
    ]


def _files(listed: str, patch: bytes, is_whole: bool) -> list[tuple[File, bytes]]:
    """Each with its lines from the first @@. Git lists every file's modes, and then every file's counts."""
    sections = iter(_SECTION.split(patch if is_whole else patch[: patch.rfind(b"\n") + 1])[1:])
    fields, files = iter(listed.split("\0")), []
    while (field := next(fields)).startswith(":"):
        old_mode, new_mode, _, _, status = field[1:].split()
        names = list(islice(fields, 2 if status[0] == "R" else 1))
        kinds = " → ".join(dict.fromkeys(_KINDS[mode] for mode in (old_mode, new_mode) if mode in _KINDS))
        file = File(
            path=_shown(names[-1]),
            status=_STATUS.get(status[0], "changed"),
            old_path=maybe(_shown(names[0]) if names[1:] else None),
            kind=maybe(None if kinds == "file" else kinds),
        )
        # One that becomes a link, or stops being one, is deleted and added.
        own = [section.partition(b"\n@@ ") for section in islice(sections, 2 if status == "T" else 1)]
        files.append((compact(file), b"".join(mark[1:] + rest for _, mark, rest in own)))
    for file, _ in files:
        added, removed, _ = field.split("\t", 2)
        if added != "-":
            file["added"], file["removed"] = int(added), int(removed)
        *_, field = islice(fields, 3 if "old_path" in file else 1)
    return files


def _with_lines(files: list[tuple[File, bytes]], room: int, most_each: int) -> list[File]:
    for file, body in files:
        first = body.split(b"\n", min(room, most_each))[:-1]
        lines = [_shown(line[: _CHAR_BYTES * (LINE_CHARS + 1)]) for line in first]
        room -= len(lines)
        changed = sum(line[:1] in ("+", "-") for line in lines)
        if lines:
            file["lines"] = [clip(line, LINE_CHARS) for line in lines]
        if (cut := file.get("added", 0) + file.get("removed", 0) - changed) > 0:
            file["lines_cut"] = cut
        if shortened := sum(len(line) > LINE_CHARS for line in lines):
            file["lines_shortened"] = shortened
    return [file for file, _ in files]
