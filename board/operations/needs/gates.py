"""The closed gates that need the person."""

import shlex
from collections.abc import Iterator
from itertools import islice

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.kernel import (
    Context,
    Topics,
    listing,
)
from tallyboard.policies import gates as rules
from tallyboard.projections import gates
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task

_NAMED = 5
_AWAITED_READ = 50


def _arrived_seq(ctx: Context, task: Task) -> int:
    """About when nothing but gates was left for it to wait for."""
    awaited = (*tasks.needs(ctx.view, task.id, "after"), *tasks.needs(ctx.view, task.id, "child"))
    ends = (tasks.get(ctx.view, name).done_seq or 0 for name in awaited[-_AWAITED_READ:])
    return max([task.changed_seq, *ends])


def _needs(ctx: Context, topics: Topics) -> Iterator[Need]:
    for name, ids in reversed(gates.at_closed(ctx.view, topics).items()):
        if held := [*islice(rules.held(ctx.view, ids), _NAMED + 1)]:
            gate, first = gates.get(ctx.view, name), held[0]
            names = listing(task.id for task in held[:_NAMED]) + " and more" * (len(held) > _NAMED)
            yield Need(
                kind="gate",
                id=name,
                key=f"{name} {gate.seq} {first.added_seq}",
                seq=max(gate.seq, _arrived_seq(ctx, first)),
                text=f"It is closed, and holds {names}: {tasks.title(ctx.view, first)}",
                command=f"tallyboard gate open {shlex.quote(name)}",
            )


PROVIDES = (NEEDS.provide(_needs),)
