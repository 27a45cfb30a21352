"""Merging the person's branch into the target, also after they have squashed or rebased the target."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from tallyboard.fleet.landing.repository import TRAILER, Merged, Repository, fields

_SQUASHED = "Squashed commit of the following"
_PAIRS_AT_ONCE = 32
_MOST_PAIRS = 2048


def subject(branch: str | None, target: str) -> str:
    """Of the target's merges of the person's branch. The newest says how far that has been taken in."""
    return f"Merge {branch} into {target}"


async def merge(repository: Repository, tip: str, source: str, taken: str | None) -> Merged | None:
    if copied := await _newest_copied(repository, tip, source):
        return await repository.merge(source, tip, copied)
    # Where they have only undone a merge of the target, what has landed must stay.
    if taken is None or await _has_landed(repository, taken, source):
        return await repository.merge(source, tip)
    if await _is_restored(repository, tip, source, taken):
        # Git would take what they have restored for merged already, so hide that history from it.
        source = await repository.commit(f"{source}^{{tree}}", [taken], "Scratch")
    return await repository.merge(source, tip, taken)


async def last_taken(
    repository: Repository, tip: str, source: str, source_ref: str, merge_subject: str
) -> str | None:
    """Where the person's branch was when the target last took it in. They may have rewritten it since."""
    old = await repository.fork_point(source_ref, tip)
    options = ("-1", "--first-parent", "--merges", "--fixed-strings", f"--grep={merge_subject}")
    # History still has the commits that were dropped, and they must not be dropped twice.
    last = await repository.read("rev-list", *options, tip, f"^{source}", "--")
    if last and (old is None or await repository.contains(last, old)):
        return await repository.read("rev-parse", f"{last}^2")
    return old


async def is_rewound(repository: Repository, tip: str, source: str, taken: str) -> bool:
    """Whether `source`, an ancestor of `tip`, has dropped commits of the person's own, or restored them."""
    if source in (tip, taken) or await _has_landed(repository, taken, source):
        return False
    return not await repository.contains(source, taken) or await _is_restored(repository, tip, source, taken)


async def undid_copy(repository: Repository, target_ref: str, source: str, taken: str) -> bool:
    """Whether the commits that the person dropped had squashed or rebased landed work."""
    dropped = (await repository.read("rev-list", "--first-parent", taken, f"^{source}", "--")).split()
    if not dropped:
        return False
    for before in (await repository.read("rev-list", "--walk-reflogs", target_ref, "--")).split():
        if await repository.contains(before, dropped[-1]):
            continue
        copied = await _newest_copied(repository, before, taken)
        if copied is None or not await _has_landed(repository, copied, source):
            return False
        return copied != await _newest_copied(repository, before, source)
    return False


async def _is_restored(repository: Repository, tip: str, source: str, taken: str) -> bool:
    """Whether the person's branch again has commits that the target took in and then dropped."""
    if not await repository.contains(source, taken) or await _has_landed(repository, source, taken):
        return False
    return await repository.read("merge-base", tip, source) != taken


async def _has_landed(repository: Repository, commit: str, without: str) -> bool:
    return bool(await repository.read("rev-list", "-1", f"--grep=^{TRAILER}: ", commit, f"^{without}", "--"))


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
