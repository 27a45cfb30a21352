"""`add_schedule`, `remove_schedule` and `schedules`."""

from functools import partial
from typing import Annotated, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.tasks.planning import TaskFields
from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Decision, Refusal, event_text, limits, next_cron_turn
from tallyboard.policies import schedules as rules
from tallyboard.projections import schedules
from tallyboard.projections.schedules import Schedule, Timing
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import State

_DEFAULT_ZONE = "UTC"
_IN_TEXT = {"title", "body", "inputs"}
_NOT_REPEATED = {
    "id": "each task is named after the schedule",
    "parent": "that parent could never finish",
    "delay_s": "the schedule says when",
}


class _NamedArguments(WriteArguments):
    name: values.ScheduleName = Field(description="The schedule. Its tasks are NAME-1, NAME-2 and so on.")


class RemoveArguments(_NamedArguments):
    if_seq: values.Position | None = Field(None, description="Only if it was added at this position.")


class AddArguments(_NamedArguments):
    every_s: Annotated[float, Field(ge=1, le=limits.DELAY_MAX_S)] | None = Field(
        None, description="The time between turns. The first comes that long from now."
    )
    cron: Annotated[str, Field(max_length=limits.NAME_CHARS)] | None = Field(
        None, description="Or five cron fields, or a name such as `@daily`."
    )
    tz: values.Id | None = Field(None, description="The time zone of `cron`. By default UTC.")
    task: TaskFields = Field(description="As in `add_tasks`, without `id`, `parent` and `delay_s`.")
    replace_seq: values.Position | None = Field(
        None,
        description="Replace the schedule of this name, if it was added at this position. Its next turn "
        "stays, unless its timing changes.",
    )


class ScheduleRow(TypedDict, total=False):
    schedule: Required[str]
    when: Required[str]
    next_at: Required[int]
    topic: Required[str]
    title: Required[str]
    # Its latest task, and the state of that.
    last: str
    state: State


class AddScheduleReply(BaseReply):
    schedule: str
    when: str
    next_at: int
    changed: bool


class RemoveScheduleReply(BaseReply):
    schedule: str


class SchedulesReply(BaseReply, total=False):
    schedules: list[ScheduleRow]


def _spell(arguments: AddArguments, place: Place) -> None:
    if arguments.task.paths:
        arguments.task.paths = Speller(place).all(arguments.task.paths)


def _timing(arguments: AddArguments) -> Timing:
    if arguments.cron is None:
        return Timing(every_ms=values.milliseconds(arguments.every_s) or 0)
    return Timing(cron=" ".join(arguments.cron.split()), tz=arguments.tz or _DEFAULT_ZONE)


async def _check(arguments: AddArguments, supplies: Supplies) -> AddArguments:
    if (arguments.every_s is None) == (arguments.cron is None):
        raise Refusal("invalid", "Say when, with either an interval or a cron expression.")
    if arguments.cron is not None:
        # Also loads the library and the zone, before the lock.
        next_cron_turn(arguments.cron, arguments.tz or _DEFAULT_ZONE, 0)
    elif arguments.tz is not None:
        raise Refusal(
            "invalid", "An interval is the same in every time zone. Leave the zone out, or use cron."
        )
    for name, why in _NOT_REPEATED.items():
        if getattr(arguments.task, name):
            raise Refusal("invalid", f"A scheduled task takes no {name}: {why}. Leave it out.")
    if (size := len((arguments.task.body or "").encode())) > limits.TEXT_BODY_BYTES:
        raise Refusal(
            "too_large",
            f"A scheduled task's body has at most {limits.TEXT_BODY_BYTES} bytes, not {size}. "
            "Store it as an entry, and name that as an input.",
        )
    return arguments


def _add(ctx: Context, arguments: AddArguments) -> Decision[bool]:
    given = arguments.task.model_dump(exclude_defaults=True, exclude={"topic", *_NOT_REPEATED})
    if given.get("assignee") == "*":
        del given["assignee"]
    text = {name: value for name, value in given.items() if name in _IN_TEXT and value}
    fields = {name: value for name, value in given.items() if name not in _IN_TEXT and value != []}
    return rules.add(
        ctx, arguments.name, _timing(arguments), arguments.task.topic, fields, text, arguments.replace_seq
    )


def _next_at(ctx: Context, schedule: Schedule, timing: Timing) -> int:
    # An interval runs on board time, which a clock that is set back does not follow.
    return schedule.next_at or 0 if "cron" in timing else ctx.wall_ms + (schedule.next_ms or 0) - ctx.now_ms


def _added(ctx: Context, arguments: AddArguments, is_new: bool) -> Reply[AddScheduleReply]:
    timing, schedule = _timing(arguments), schedules.find(ctx.view, arguments.name)
    # A repeated call may find it removed since.
    next_at = _next_at(ctx, schedule, timing) if schedule else 0
    return Reply(
        AddScheduleReply(
            schedule=arguments.name, when=schedules.spell(timing), next_at=next_at, changed=is_new
        )
    )


def row(ctx: Context, schedule: Schedule) -> ScheduleRow:
    timing = rules.definition(ctx.view, schedule).data["timing"]
    return compact(
        ScheduleRow(
            schedule=schedule.name,
            when=schedules.spell(timing),
            next_at=_next_at(ctx, schedule, timing),
            topic=schedule.topic,
            title=event_text(ctx.view, schedule.seq, "title") or "",
            last=maybe(schedule.last_task),
            state=maybe(tasks.state_of(ctx.view, schedule.last_task) if schedule.last_task else None),
        )
    )


def _list(ctx: Context, arguments: ReadArguments) -> Reply[SchedulesReply]:
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("schedules", columns.SCHEDULES, rules.seen(ctx), partial(row, ctx), even_if_empty=True)
    return pager.reply({})


ADD_SCHEDULE = Command(
    name="add_schedule",
    description="Have the board add a task at intervals, or at the times of a cron expression.",
    details="Whichever call first finds a turn due adds its task, and missed turns make one. A turn is "
    "skipped until the last task is done, failed or cancelled. Where daylight saving skips a named time, its "
    "turn comes at the end of the gap; where it repeats one, only the first counts. An expression whose hour "
    "is `*` goes by elapsed time. Day of month and day of week match either, unless one begins with `*`. "
    "Adding the same schedule again changes nothing. Guards judge the schedule, not each task. A schedule "
    "outlives its author's grant, and ends at its next turn if its text has been erased. Each task has a "
    "copy of that text.",
    arguments=AddArguments,
    reply=AddScheduleReply,
    right="plan",
    tool_sets=(),
    policy=rules.NAME,
    resolve=_spell,
    prepare=_check,
    decide=_add,
    answer=_added,
    idempotent=True,
)

REMOVE_SCHEDULE = Command(
    name="remove_schedule",
    description="End a schedule. The tasks that it has added stay.",
    arguments=RemoveArguments,
    reply=RemoveScheduleReply,
    right="plan",
    tool_sets=(),
    policy=rules.NAME,
    decide=lambda ctx, arguments: rules.remove(ctx, arguments.name, arguments.if_seq),
    answer=lambda ctx, arguments, outcome: Reply(RemoveScheduleReply(schedule=arguments.name)),
    destructive=True,
)

SCHEDULES = Query(
    name="schedules",
    description="The schedules, with the next turn and the latest task of each.",
    arguments=ReadArguments,
    reply=SchedulesReply,
    right="read",
    tool_sets=(),
    answer=_list,
)

PROVIDES = (
    OPERATIONS.provide(ADD_SCHEDULE),
    OPERATIONS.provide(REMOVE_SCHEDULE),
    OPERATIONS.provide(SCHEDULES),
)
