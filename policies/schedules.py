"""Schedules: at each turn the board adds a task, unless the last one is unfinished."""

from collections.abc import Mapping
from itertools import count
from typing import Any, cast

from tallyboard.kernel import (
    Context,
    Decision,
    Event,
    Policy,
    Refusal,
    View,
    limits,
    next_cron_turn,
    quote,
    read_event,
    suggest,
)
from tallyboard.policies.tasks import planning, references
from tallyboard.policies.tasks.lookup import draft, visible
from tallyboard.policies.tasks.planning import NewTask, Wording
from tallyboard.projections import schedules
from tallyboard.projections.schedules import Schedule, Scheduled, Skipped, Timing, Turn
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import FINISHED

NAME = "task_schedules"

# For a process that lacks the time zone to leave the turn to another.
_RETRY_MS = 600_000


def definition(view: View, schedule: Schedule) -> Event[Scheduled]:
    event = read_event(view, schedule.seq)
    if event is None:
        raise LookupError(f"no event {schedule.seq}")
    return event


def add(
    ctx: Context,
    name: str,
    timing: Timing,
    topic: str | None,
    fields: dict[str, Any],
    text: Mapping[str, Any],
    replace_seq: int | None = None,
) -> Decision[bool]:
    """Gives whether anything changed. The same one again does not, so a set-up script can be run twice."""
    topic = planning.topic_for(ctx, NewTask(Wording({}), topic=topic), {})
    others = [visible(ctx, needed, "after: ").topic for needed in fields.get("after", ())]
    others += references.topics(ctx, text.get("inputs", ()), unwritten=True).values()
    existing = schedules.find(ctx.view, name) if replace_seq is None else _as_seen(ctx, name, replace_seq)
    data = cast(Scheduled, {**_next_turn(ctx, name, timing, ctx.now_ms), "timing": timing, "task": fields})
    if existing:
        was = definition(ctx.view, existing)
        if not ctx.caller.scope.allows(existing.topic):
            raise Refusal("conflict", f"The name {name} is taken. Choose another.")
        if (was.topic, was.data["timing"], was.data["task"], was.text) == (topic, timing, fields, text):
            return False
        if replace_seq is None:
            raise Refusal(
                "conflict", f"Another schedule is called {name}. Remove it, or choose another name."
            )
        data["replaces"] = True
        if was.data["timing"] == timing:
            data["next_ms"], data["next_at"] = existing.next_ms or 0, existing.next_at or 0
    elif len(schedules.every(ctx.view)) >= limits.SCHEDULES:
        raise Refusal("too_large", f"A board has at most {limits.SCHEDULES} schedules. Remove one first.")
    yield schedules.ADDED(data, about=schedules.resource(name), topic=topic, text=text, also=others)
    return True


def _as_seen(ctx: Context, name: str, if_seq: int | None) -> Schedule:
    schedule = schedules.find(ctx.view, name)
    if schedule is None or not ctx.caller.scope.allows(schedule.topic):
        hint = suggest(name, (one.name for one in seen(ctx)))
        raise Refusal(
            "not_found", f"There is no schedule {quote(name)}.{hint} `tallyboard schedule list` lists them."
        )
    if if_seq not in (None, schedule.seq):
        raise Refusal("conflict", f"The schedule {name} has been replaced since you looked. Look again.")
    return schedule


def remove(ctx: Context, name: str, if_seq: int | None) -> Decision[None]:
    schedule = _as_seen(ctx, name, if_seq)
    yield schedules.REMOVED({"schedule": name}, about=schedules.resource(name), topic=schedule.topic)


def seen(ctx: Context) -> list[Schedule]:
    return [one for one in schedules.every(ctx.view) if ctx.caller.scope.allows(one.topic)]


def _turn_in(ctx: Context, name: str, wait_ms: int) -> Turn:
    return Turn(schedule=name, next_ms=ctx.now_ms + wait_ms, next_at=ctx.wall_ms + wait_ms)


def _next_turn(ctx: Context, name: str, timing: Timing, last_ms: int) -> Turn:
    """The first after now, so missed turns are passed over. An interval keeps its beat."""
    if "every_ms" in timing:
        return _turn_in(ctx, name, timing["every_ms"] - (ctx.now_ms - last_ms) % timing["every_ms"])
    return _turn_in(ctx, name, next_cron_turn(timing["cron"], timing["tz"], ctx.wall_ms) - ctx.wall_ms)


def _take_turn(ctx: Context, schedule: Schedule) -> Decision[None]:
    """It must never refuse: what is due comes before every command."""
    name, about, defined = schedule.name, schedules.resource(schedule.name), definition(ctx.view, schedule)
    timing = defined.data["timing"]
    if defined.text is None:
        yield schedules.REMOVED({"schedule": name, "erased": True}, about=about, topic=schedule.topic)
        return
    try:
        turn = _next_turn(ctx, name, timing, schedule.next_ms or 0)
    except Refusal:
        later = Skipped(**_turn_in(ctx, name, _RETRY_MS), why="zone")
        yield schedules.TURN_SKIPPED(later, about=about, topic=schedule.topic)
        return
    last = tasks.find(ctx.view, schedule.last_task) if schedule.last_task else None
    if "cron" in timing and ctx.wall_ms < (schedule.next_at or 0):
        # Board time went on while the clock was set back. A task now would come again at the named time.
        yield schedules.TURN_SKIPPED(Skipped(**turn, why="clock"), about=about, topic=schedule.topic)
    elif last is not None and last.state not in FINISHED:
        yield draft(schedules.TURN_SKIPPED, last, Skipped(**turn, why="unfinished"))
    else:
        number = next(n for n in count(schedule.number + 1) if tasks.find(ctx.view, f"{name}-{n}") is None)
        wording = Wording(
            {field: defined.text[field] for field in ("title", "body") if field in defined.text}
        )
        fields = defined.data["task"] | {"inputs": defined.text.get("inputs", ())}
        (task_id,) = yield from planning.add(
            ctx, [NewTask(wording, f"{name}-{number}", schedule.topic, **fields)]
        )
        taken = schedules.Taken(**turn, id=task_id, number=number)
        yield draft(schedules.TURN_TAKEN, tasks.get(ctx.view, task_id), taken)


def _due(ctx: Context) -> Decision[None]:
    for schedule in schedules.due(ctx.view, ctx.now_ms):
        yield from _take_turn(ctx, schedule)


POLICY = Policy(NAME, "Adds tasks on a schedule.", next_deadline=schedules.next_deadline, due=_due)
