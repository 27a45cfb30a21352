"""The night's tasks, and the kills between them."""

import random
from itertools import cycle
from typing import NamedTuple

_TARGET_MOVE = "*update-ref*refs/heads/tallyboard/landed *"
# Every task that lands passes each of these.
_STEPS = (
    "after git *update-ref -m tallyboard refs/heads/tallyboard/task/*",
    "after git *symbolic-ref HEAD*",
    "after git *write-tree*",
    "after git *reset --quiet",
    "after git *update-ref --no-deref HEAD*",
    f"after git {_TARGET_MOVE}",
    "before git *clean -ffdq",
)
# What the agent does with each is in agent.py.
_KINDS = {
    "plain": 48,
    "commits": 12,
    "releases": 12,
    "reports": 2,
    "conflicts": 8,
    "clashes": 3,
    "breaks": 4,
    "flakes": 4,
    "asks": 3,
    "crashes": 3,
    "hopeless": 1,
}
_SHARED_FILES = 3
_NEEDS_FROM_LAST = 40


class Kill(NamedTuple):
    victim: str
    # A pattern for tripwire.sh.
    at: str
    # Where to kill the `tallyboard land` that is run before the runner starts again.
    land_at: str | None = None


def kills(count):
    """The last is of the runner."""
    steps, found = cycle(_STEPS), []
    while len(found) < count:
        found += [
            Kill("runner", "agent has written"),
            Kill("shared", "agent has called"),
            Kill("runner", f"before git {_TARGET_MOVE}", f"after git {_TARGET_MOVE}"),
            Kill("runner", next(steps)),
            Kill("shared", "agent has called"),
            Kill("runner", "check", "check"),
            Kill("runner", next(steps)),
        ]
    return found


def tasks(count, stages, seed):
    """The first half is in `stages` parts, one for each kill, and the second is calm. Each has a gate."""
    chance = random.Random(seed)
    # Each pair waits for each other, so that they are sure to collide.
    found = [
        {"id": f"{kind}-{own}", "kind": kind, "partner": f"{kind}-{other}", "file": "lists/0", "after": []}
        for kind in ("conflicts", "clashes")
        for own, other in ("ab", "ba")
    ]
    found += [
        {"id": "hopeless", "kind": "hopeless", "after": []},
        {"id": "stranded", "kind": "plain", "after": ["hopeless"]},
    ]
    first, rest = len(found), count - len(found)
    kinds = [*_KINDS][1:-1]
    kinds += chance.choices([*_KINDS], [*_KINDS.values()], k=rest)
    stage_of = [min(stages, number * stages // (rest // 2)) for number in range(rest)]
    for number, stage in enumerate(stage_of):
        # So that each stage gets as far as its kill.
        kind = kinds.pop(0) if number and stage == stage_of[number - 1] else "plain"
        able = [task["id"] for task in found[first:][-_NEEDS_FROM_LAST:] if task["kind"] != "hopeless"]
        found.append(
            {
                "id": f"{kind}-{number}",
                "kind": kind,
                "after": chance.sample(able, min(len(able), chance.choice((0, 0, 1, 2)))),
                "file": f"lists/{chance.randrange(_SHARED_FILES)}",
                "stage": stage,
            }
        )
    for task in found:
        if task["kind"] != "conflicts":
            # Until `git gc`, each commit has its own copy of a changed folder's list, so those stay short.
            task["file"] = f"parts/{task['id'][-1]}/{task['id']}"
    return {task["id"]: task for task in found}


def as_imported(task):
    return {
        "id": task["id"],
        "title": f"Add a line to {task['file']}",
        "after": task["after"],
        "gates": [f"stage-{task['stage']}"] if "stage" in task else [],
        # Chance decides how often a task meets another's change.
        "max_attempts": 2 if task["kind"] == "hopeless" else 20,
    }
