"""Finds the commit that a release as done is to land, or says what is in the way."""

import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import folders
from tallyboard.board.workspace import commits, git_sync
from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal, listing, quote
from tallyboard.kernel.refusal import Code
from tallyboard.policies.landing.inspection import STILL_HELD, Inspection, Surroundings
from tallyboard.projections.tasks.events import Git

_RUNNER_BRANCHES = "tallyboard/task/"
_HEADS = "refs/heads/"
# Commits are dated by another clock than tasks, in whole seconds.
_SLACK_S = 60


class _Target(NamedTuple):
    name: str
    remote: str | None
    # None until the first lander has made it, or this repository has fetched it.
    tip: str | None


def find(place: Place, named: Git, asked: Inspection) -> Git | None:
    """`named` is what the caller said of its work. None where this process cannot see its repository."""
    is_named = bool(named.keys() & {"worktree", "branch", "commit"})
    if not (is_named or place.is_callers):
        return None
    repository = _named_worktree(place, named["worktree"]) if "worktree" in named else place.checkout
    if repository is None:
        return None
    if not is_named and "branch" in asked and _with_branch(repository, asked["branch"]):
        named = Git(branch=asked["branch"])
    checkout, work = _locate(repository, named)
    if checkout is not None:
        _require_clean(checkout, asked)
    if "commit" not in work:
        raise _refusal("conflict", f"{repository.worktree} has no commit yet.", "Commit your work.")
    git_sync.sync(repository, *([_HEADS + work["branch"]] if "branch" in work else []))
    if "surroundings" not in asked:
        return work
    target, around = _target(repository, asked["target"]), asked["surroundings"]
    if _is_nothing_new(repository, work["commit"], target, around):
        work["unchanged"] = True
    if not (is_named or asked["is_runner"] or _is_surely_the_work(repository, work, around)):
        _require_no_other_work(repository, work, target, around)
    if "unchanged" not in work:
        _require_only_its_own(repository, work["commit"], target, around)
        if target.remote is not None:
            work["branch"] = _pushed_as(repository, work, target.remote)
    return work


def _refusal(code: Code, cause: str, remedy: str) -> Refusal:
    return Refusal(code, cause, effect=STILL_HELD, remedy=remedy)


def _named_worktree(place: Place, name: str) -> Checkout:
    folder = place.folder / name
    found = find_checkout(folder) if "\0" not in name and os.path.isdir(folder) else None
    # Another repository's commits would be out of the lander's reach.
    own = place.checkout.common_dir if place.checkout else None
    if found is None or (found.common_dir != own and (own or not place.is_callers)):
        cause = f"{quote(name, 200)} is no worktree of the repository around {place.folder}."
        raise _refusal("invalid", cause, "Give one that `git worktree list` shows, or a branch.")
    return found


def _checkouts(repository: Checkout) -> Iterator[Checkout]:
    return filter(None, map(find_checkout, dict.fromkeys(repository.worktrees())))


def _with_branch(repository: Checkout, branch: str) -> Checkout | None:
    return next((one for one in _checkouts(repository) if one.facts().get("branch") == branch), None)


def _locate(repository: Checkout, named: Git) -> tuple[Checkout | None, Git]:
    """The worktree that has the work, if any has, and the facts of that work."""
    checkout: Checkout | None = repository
    work = repository.facts()
    if "branch" in named and named["branch"] != work.get("branch"):
        branch = named["branch"]
        checkout = _with_branch(repository, branch)
        tip = commits.resolve(repository, _HEADS + branch)
        if tip is None:
            cause = f"There is no branch {quote(branch)} in {repository.worktree}."
            raise _refusal("invalid", cause, "Give one that `git branch` shows.")
        work = checkout.facts() if checkout else Git(branch=branch, commit=tip)
    if "commit" in named:
        commit = commits.resolve(checkout or repository, named["commit"])
        if commit is None:
            cause = f"There is no commit {quote(named['commit'])} in {repository.worktree}."
            raise _refusal("invalid", cause, "Name your branch or worktree instead.")
        if commit != work.get("commit"):
            checkout = next(
                (one for one in _checkouts(repository) if one.facts().get("commit") == commit), None
            )
            work = checkout.facts() if checkout else Git(commit=commit)
    return checkout, work


def _require_clean(checkout: Checkout, asked: Inspection) -> None:
    if files := commits.uncommitted(checkout):
        cause = f"Only commits land, and {checkout.worktree} has uncommitted changes: {listing(files)}."
        if asked["is_runner"] and "branch" not in asked:
            raise Refusal("conflict", cause, remedy="Give `work` --worktree, or have its command commit.")
        otherwise = (
            "If you cannot commit, end without releasing: the runner commits and releases for you."
            if "branch" in asked
            else 'If your work is elsewhere, add git: {"worktree": FOLDER} or {"branch": NAME}; '
            'if you changed nothing, git: {"unchanged": true}.'
        )
        raise _refusal("conflict", cause, f"Commit or remove them, and release again. {otherwise}")


def _target(repository: Checkout, name: str) -> _Target:
    remote = next((one for one in commits.lines(repository, "remote") if name.startswith(f"{one}/")), None)
    return _Target(name, remote, commits.resolve(repository, ("refs/remotes/" if remote else _HEADS) + name))


def _main_commit(repository: Checkout) -> str | None:
    """Where the person's own checkout is."""
    main = next((one for one in _checkouts(repository) if not _is_linked(one)), None)
    return main.facts().get("commit") if main else None


def _is_linked(checkout: Checkout) -> bool:
    return checkout.git_dir.resolve() != checkout.common_dir


def _is_nothing_new(repository: Checkout, commit: str, target: _Target, around: Surroundings) -> bool:
    has_not_moved = around["is_first"] and commit == around["claimed"].get("commit")
    if commits.contains(repository, target.tip, commit) or (has_not_moved and commit in around["unlanded"]):
        return True
    # A target that is still to be made will start from the person's branch.
    is_unmade = target.tip is None and target.remote is None
    return has_not_moved and is_unmade and commits.contains(repository, _main_commit(repository), commit)


def _is_surely_the_work(here: Checkout, work: Git, around: Surroundings) -> bool:
    """New commits on the person's own branch may well be the person's."""
    claimed = around["claimed"]
    is_new = "unchanged" not in work and work["commit"] != claimed.get("commit")
    return is_new and (_is_linked(here) or work.get("branch") != claimed.get("branch"))


def _require_no_other_work(here: Checkout, work: Git, target: _Target, around: Surroundings) -> None:
    """An MCP server stays in the folder where it started, wherever its agent has gone."""
    if found := list(_other_work(here, work["commit"], target, around)):
        raise _refusal(
            "conflict",
            f"This release comes from {here.worktree}, but there is also unlanded work in {listing(found)}.",
            'Say where yours is: release again with git: {"worktree": FOLDER} or {"branch": NAME}, '
            'or with git: {"unchanged": true} if you changed nothing.',
        )


def _other_work(here: Checkout, commit: str, target: _Target, around: Surroundings) -> Iterator[str]:
    def is_new(tip: str) -> bool:
        return tip not in around["unlanded"] and not any(
            commits.contains(here, known, tip) for known in (commit, target.tip, persons)
        )

    persons, checked_out = _main_commit(here), set()
    for other in _checkouts(here):
        facts = other.facts()
        checked_out.add(facts.get("branch"))
        if other == here or not _is_linked(other) or _is_someone_elses(facts, around):
            continue
        if ("commit" in facts and is_new(facts["commit"])) or commits.uncommitted(other):
            yield f"the worktree {other.worktree}"
    since_s = time.time() - around["age_s"] - _SLACK_S
    listed = "--format=%(committerdate:unix) %(objectname) %(refname:lstrip=2)"
    for line in commits.lines(here, "for-each-ref", listed, f"--no-merged={commit}", _HEADS):
        date_s, tip, branch = line.split(" ", 2)
        if (
            int(date_s) >= since_s
            and branch not in checked_out
            and not branch.startswith(_RUNNER_BRANCHES)
            and is_new(tip)
        ):
            yield f"the branch {branch}"


def _is_someone_elses(facts: Git, around: Surroundings) -> bool:
    """The runner's and the lander's too."""
    return (
        facts["worktree"] in around["worktrees_of_others"]
        or facts.get("branch", "").startswith(_RUNNER_BRANCHES)
        or Path(facts["worktree"]).is_relative_to(folders.state().resolve())
    )


def _require_only_its_own(repository: Checkout, commit: str, target: _Target, around: Surroundings) -> None:
    """Otherwise work that is still to be reviewed, or was turned down, would land under this task's name."""
    persons = _main_commit(repository)
    landed = filter(None, (target.tip, None if persons == commit else persons))
    brought = commits.lines(repository, "rev-list", commit, "--not", *landed, "--")
    if below := next((one for one in brought if one in around["unlanded"]), None):
        onto = shlex.quote(target.name) if target.tip else "BASE"
        raise _refusal(
            "conflict",
            f"Your commit is built on the work of {around['unlanded'][below]}, which has not landed.",
            f"Take that out with `git rebase --onto {onto} {below[:12]}`, or wait until it has landed. "
            "Then release again.",
        )


def _pushed_as(repository: Checkout, work: Git, remote: str) -> str:
    """The lander may be on another machine. Pushing is the agent's to do, with its own permissions."""
    prefix, commit = f"refs/remotes/{remote}/", work["commit"]
    refs = commits.lines(repository, "for-each-ref", "--format=%(refname)", f"--contains={commit}", prefix)
    branches = [ref.removeprefix(prefix) for ref in refs if ref != f"{prefix}HEAD"]
    if not branches:
        push = shlex.join(
            ["git", "push", remote, f"{commit}:{_HEADS}{work.get('branch', f'task-{commit[:12]}')}"]
        )
        cause = f"The lander takes work from {remote}, which lacks your commit."
        raise _refusal("conflict", cause, f"Run `{push}`, and release again.")
    return work["branch"] if work.get("branch") in branches else branches[0]
