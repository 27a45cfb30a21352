"""Merging the person's branch into the target, also after they have squashed, rebased or reset."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from tallyboard.board.workspace.blame import AFRESH
from tallyboard.fleet.landing.repository import TRAILER, Merged, Repository, fields

_SQUASHED = "Squashed commit of the following"
_PAIRS_AT_ONCE = 32
_MOST_PAIRS = 2048


def subject(branch: str | None, target: str) -> str:
    """Of the target's merges of the person's branch. The newest says how far that has been taken in."""
    return f"Merge {branch} into {target}"


async def merge(repository: Repository, tip: str, source: str) -> Merged | None:
    return await repository.merge(source, tip, await _newest_copied(repository, tip, source))


async def replay(repository: Repository, target_ref: str, tip: str, source: str) -> Merged | None:
    """The person's rewritten branch, with every landing that it lacks made again.

    Undoing what they dropped would not do, since that may have held landed work.
    """
    if not (await repository.run("merge-base", tip, source, check=False)).out:
        return None
    merged: Merged | None = Merged(await repository.tree(source), [])
    for commit in await _lacking(repository, target_ref, tip, source):
        if merged is None or merged.conflicts:
            break
        parents = (await repository.read("rev-parse", f"{commit}^@")).split()
        onto, work = parents[0], parents[-1]
        is_empty = await repository.tree(commit) == await repository.tree(onto)
        if is_empty and await repository.contains(onto, work):
            # The task's work was on the target before it landed, perhaps by way of what they dropped.
            onto, commit = source, work
        merged = await repository.merge(await repository.commit(merged.tree, [onto], "Scratch"), commit)
    return merged


async def last_taken(
    repository: Repository, tip: str, source: str, source_ref: str, merge_subject: str
) -> str | None:
    """Where the person's branch was when the target last took it in. They may have rewritten it since."""
    old = await repository.fork_point(source_ref, tip)
    # History still has the commits that were dropped, and they must not be dropped twice.
    last = await _newest(repository, merge_subject, tip, source)
    if last and (old is None or await repository.contains(last, old)):
        return await repository.read("rev-parse", f"{last}^2")
    return old


async def is_rewritten(repository: Repository, tip: str, source: str, taken: str, merge_subject: str) -> bool:
    """Whether the person's branch has dropped commits that were taken in, or has got such commits back."""
    if source == taken:
        return False
    if not await repository.contains(source, taken):
        return True
    if await repository.read("merge-base", "--all", tip, source) == taken:
        return False
    # Only such a merge can have dropped commits that are still in the target's history.
    return bool(await _newest(repository, merge_subject, tip, source))


async def _newest(repository: Repository, merge_subject: str, tip: str, without: str) -> str:
    options = ("--first-parent", "--merges", "--format=%H %s")
    log = await repository.read("log", *options, tip, f"^{without}", "--")
    # The whole subject, since a task's title may hold the same words.
    merges = (line.partition(" ") for line in log.split("\n"))
    return next((commit for commit, _, said in merges if said == merge_subject), "")


async def _lacking(repository: Repository, target_ref: str, tip: str, source: str) -> list[str]:
    """What has landed since the target was last within `source`, or started afresh. Oldest first.

    It reads the reflog, since the target's history loses the landings when it restarts from a squash.
    """
    log = await repository.read("log", "--walk-reflogs", "--format=%H %gs", target_ref, "--")
    moves = [line.partition(" ")[::2] for line in log.splitlines()]
    had, since = [f"^{source}"], []
    if afresh := await _newest(repository, AFRESH, tip, source):
        had.append(f"^{afresh}^2")
    for commit, how in moves or [(tip, "")]:
        if await _has_all(repository, source, commit):
            had.append(f"^{commit}")
            break
        since.append((commit, how))
        if how == AFRESH:
            break
    found: list[str] = []
    before: list[str] = []
    for commit, how in reversed(since):
        options = ("--reverse", "--topo-order", f"--grep=^{TRAILER}: ")
        found += (await repository.read("rev-list", *options, commit, *had, *before, "--")).split()
        # The person may commit on the target itself.
        if how.startswith(("commit", "cherry-pick", "revert")):
            found.append(commit)
        before = [f"^{commit}"]
    return list(dict.fromkeys(found))


async def _has_all(repository: Repository, source: str, commit: str) -> bool:
    if await repository.merge(source, commit) == (await repository.tree(source), []):
        return True
    return await _newest_copied(repository, commit, source, most=1) == commit


async def _newest_copied(
    repository: Repository, tip: str, source: str, most: int | None = None
) -> str | None:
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
        for landed, _, paths in takewhile(lambda one: one[0] != squashed, ours[:most])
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
