"""Which two trees show a task's work, and which commits lie between them."""

from typing import Literal, NamedTuple

from tallyboard.fleet.evidence.scratch import Scratch
from tallyboard.fleet.landing.repository import BRANCHES
from tallyboard.fleet.landing.target import DEFAULT
from tallyboard.kernel import Refusal

# merge: what the target gains if it lands now. conflict: what it changed since it left the target.
# landed: what the target gained. present: it is on the target already. claim: from the claim to the release.
Basis = Literal["merge", "conflict", "landed", "present", "claim"]


class Work(NamedTuple):
    """As the board has it. Agents chose all of it, and the commits are whole ids."""

    commit: str
    base: str | None
    # None for work that is not to land.
    target: str | None = None
    merge_commit: str | None = None


class Change(NamedTuple):
    basis: Basis
    old: str
    new: str
    # For `git rev-list`, and for a person's own `git diff`.
    commits: tuple[str, ...]
    span: str
    conflicts: tuple[str, ...] = ()


async def find(scratch: Scratch, work: Work) -> Change:
    if work.merge_commit:
        return await _landed(scratch, work, await _commit(scratch, work.merge_commit))
    commit = await _commit(scratch, work.commit)
    if work.target is None:
        return await _own(scratch, "claim", work.base, commit)
    # Never from `base`, by which an agent could leave commits out of the diff that would still land.
    ref, tip = await _tip(scratch, work.target)
    if await scratch.contains(tip, commit):
        if ref == "HEAD" and work.base != commit:
            cause = f"{work.target} does not exist yet, and the server's checkout is on this very work."
            raise Refusal("not_found", f"{cause} Switch it to your own branch.")
        return await _own(scratch, "present", work.base, commit)
    dropped = await _dropped_base(scratch, work, ref, tip)
    commits = (commit, f"^{tip}", *([f"^{dropped}"] if dropped else []))
    span = f"{dropped or tip}...{commit}"
    merged = await scratch.merge(tip, commit, dropped)
    if merged is None:
        raise Refusal("conflict", f"Its commit shares no history with {work.target}, so it cannot land.")
    if not merged.conflicts:
        return Change("merge", tip, merged.tree, commits, span)
    parted = dropped or await scratch.read("merge-base", tip, commit)
    return Change("conflict", parted, commit, commits, span, tuple(merged.conflicts))


async def _commit(scratch: Scratch, name: str) -> str:
    (found,) = await scratch.resolve(name)
    if found is None:
        raise Refusal("not_found", f"The server's repository lacks the commit {name[:12]}. Fetch it there.")
    return found


async def _own(scratch: Scratch, basis: Basis, base: str | None, commit: str) -> Change:
    old = await _commit(scratch, base or commit)
    return Change(basis, old, commit, (commit, f"^{old}"), f"{old}..{commit}")


async def _landed(scratch: Scratch, work: Work, merge: str) -> Change:
    (onto,) = await scratch.resolve(f"{merge}^")
    if onto is None or merge == work.commit or await scratch.contains(onto, work.commit):
        return await _own(scratch, "landed", work.base, await _commit(scratch, work.commit))
    return Change("landed", onto, merge, (f"{merge}^@", f"^{onto}"), f"{onto}..{merge}")


async def _tip(scratch: Scratch, target: str) -> tuple[str, str]:
    remotes = (await scratch.ask_origin("remote") or "").split()
    is_remote = any(target.startswith(f"{remote}/") for remote in remotes)
    refs = [("refs/remotes/" if is_remote else BRANCHES) + target]
    if target == DEFAULT:
        # The first lander starts it from the branch that is checked out.
        refs.append("HEAD")
    for ref in refs:
        if found := await scratch.ask_origin("show-ref", "--verify", "--hash", ref):
            return ref, await _commit(scratch, found)
    raise Refusal("not_found", f"The server's repository has no branch {target} to compare it with.")


async def _dropped_base(scratch: Scratch, work: Work, ref: str, tip: str) -> str | None:
    """As the lander finds it: the tip that the work started from, if the target was restarted without it."""
    if work.base and (await scratch.resolve(work.base) == [None] or await scratch.contains(tip, work.base)):
        return None
    old = await scratch.ask_origin("merge-base", "--fork-point", ref, work.commit)
    return old if old and not await scratch.contains(tip, old) else None
