"""Which branch is a task's. Ids are free text and boards come and go, so the name alone does not say."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import count

from tallyboard.board.user_state import files
from tallyboard.fleet import git
from tallyboard.fleet.landing.target import Target
from tallyboard.fleet.runner.board_client import PASSING, Agent, Claim
from tallyboard.kernel import Refusal

PREFIX = "tallyboard/task/"
_HEADS = "refs/heads/"
_OWNERS = "tallyboard-branches.json"
_NAME_CHARS = 80


def spelled(task_id: str) -> str:
    """As one part of a branch's name, so that `a` and `a/b` can both have one."""
    name = re.sub(r"(?:[^A-Za-z0-9_.-]|\.\.+)+", "-", task_id)[:_NAME_CHARS].strip(".-")
    return re.sub(r"\.(lock)$", r"-\1", name, flags=re.IGNORECASE) or "task"


async def take(target: Target, agent: Agent, claim: Claim, tip: str) -> str:
    """The task's branch. If it has none here, one is made at `tip`.

    Each is on record with its task's id and a cursor, which only the board that gave it accepts.
    """
    checkout = target.repository.checkout
    path, owners = checkout.common_dir / _OWNERS, {}
    # An attempt in another clone has its name from there.
    known = next((name for name in claim.branches if name.startswith(PREFIX)), None)
    cursor = (await agent.require("wait", until=["change"], timeout_s=0))["cursor"]
    async with git.locked(checkout, "branches"):
        listed = await git.run(checkout.worktree, "for-each-ref", "--format=%(refname)", _HEADS + PREFIX)
        branches = {ref.removeprefix(_HEADS) for ref in listed.out.splitlines()}
        with suppress(FileNotFoundError):
            owners = {name: who for name, who in json.loads(path.read_bytes()).items() if name in branches}
        for name, (task_id, since) in owners.items():
            if task_id == claim.id and await _is_from_this_board(agent, since):
                return str(name)
        if known is None or not _is_free(known, branches):
            known = await _unused(target, claim.id, branches)
        with files.atomic_write(path, mode=0o666) as file:
            file.write(json.dumps(owners | {known: [claim.id, cursor]}).encode())
        await git.run(checkout.worktree, "update-ref", _HEADS + known, tip, "")
        return known


async def _is_from_this_board(agent: Agent, cursor: str) -> bool:
    reply = await agent.retry("status", since=cursor, state="claimed")
    if reply.get("error") in PASSING:
        raise Refusal(reply["error"], reply["message"])
    return bool(reply["ok"])


async def _unused(target: Target, task_id: str, branches: set[str]) -> str:
    first = PREFIX + spelled(task_id)
    if target.remote:
        branches = branches | set(await target.remote.tips(f"{PREFIX}*"))
    names = (first if number == 1 else f"{first}-{number}" for number in count(1))
    return next(name for name in names if _is_free(name, branches))


def _is_free(name: str, branches: Collection[str]) -> bool:
    """Many file systems ignore case, and git cannot have a branch where it has a folder."""
    return not any(f"{other.lower()}/".startswith(f"{name.lower()}/") for other in branches)
