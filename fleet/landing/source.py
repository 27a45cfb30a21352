"""Merging the person's branch into the target, also after they have squashed or rebased the target."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from tallyboard.fleet.landing.repository import TRAILER, Merged, Repository, fields

_SQUASHED = "Squashed commit of the following"
_PAIRS_AT_ONCE = 32
_MOST_PAIRS = 2048


async def merge(repository: Repository, tip: str, source: str, source_ref: str) -> Merged | None:
    base = await _newest_copied(repository, tip, source) or await _rewritten(repository, tip, source_ref)
    return await repository.merge(source, tip, base)


async def _newest_copied(repository: Repository, tip: str, source: str) -> str | None:
    """The target's newest commit that some commit of the person's has all the changes of.

    Git knows nothing of such a copy. It would take their later edits for conflicts, and undo their reverts.
    """
    ours, theirs = await _changes(repository, source, tip), await _changes(repository, tip, source)
    # Git's own message for a squash names the commits, even if the person edited the files before committing.
    messages = await repository.read("log", f"--grep=^{_SQUASHED}", "--format=%B", source, f"^{tip}", "--")
    named = set(re.findall(r"^commit ([0-9a-f]+)", messages, re.MULTILINE))
    squashed = next((landed for landed, _, _ in ours if landed in named), None)
    pairs: Iterator[tuple[str, str, str]] = (
        (landed, copy, tree)
        for landed, _, paths in takewhile(lambda one: one[0] != squashed, ours)
        for copy, tree, touched in reversed(theirs)
        if not paths.isdisjoint(touched)
    )
    pairs = islice(pairs, _MOST_PAIRS)
    while some := list(islice(pairs, _PAIRS_AT_ONCE)):
        arguments = ("merge-tree", "--stdin", "--name-only", "--no-messages")
        done = await repository.run(*arguments, lines=[f"{b} {a}" for a, b, _ in some], check=False)
        for (landed, _, tree), result in zip(some, done.out.split("\0\0"), strict=False):
            if fields(result) == ["1", tree]:
                return landed
    return squashed


async def _changes(repository: Repository, without: str, tip: str) -> list[tuple[str, str, set[str]]]:
    """Each commit with its tree and the paths that it changed, newest first."""
    options = ("--first-parent", "--diff-merges=first-parent", "--no-renames", "--name-only", "-z")
    log = await repository.read("log", *options, "--format=%x01%H %T", tip, f"^{without}", "--")
    records = (fields(record.replace("\0\n", "\0")) for record in log.split("\1")[1:])
    return [(head.split()[0], head.split()[1], set(paths)) for head, *paths in filter(None, records)]


async def _rewritten(repository: Repository, tip: str, source_ref: str) -> str | None:
    """A commit of the person's that the target took in, and that they have amended or rebased since."""
    if old := await repository.fork_point(source_ref, tip):
        # Where they have only undone a merge of the target, what has landed must stay.
        landed = await repository.read("rev-list", "-1", f"--grep=^{TRAILER}: ", old, f"^{source_ref}", "--")
        return None if landed else old
    return None
