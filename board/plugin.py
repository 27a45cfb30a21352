"""What a plug-in needs, beside `tallyboard.kernel`, to add tools and to extend the built-in ones."""

from tallyboard.board.arguments import Arguments, ReadArguments, WriteArguments
from tallyboard.board.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.points import (
    BRIEF,
    ENTRY_FIELDS,
    HANDOVER,
    HEALTH,
    NOTICES,
    TASK_FIELDS,
    VIEWS,
    WAITS,
    View,
    Wait,
)
from tallyboard.board.render.brief import Section
from tallyboard.board.render.parts import Rows, Text
from tallyboard.board.render.reply import Pager, Reply
from tallyboard.policies.inspection import INSPECTORS
from tallyboard.policies.tasks.claiming import HANDED_OVER, OBJECTIONS, PASS_OVER
from tallyboard.policies.tasks.releasing import COMPLETION, Release
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks.queries import Task

__all__ = [
    "BRIEF",
    "COMPLETION",
    "ENTRY_FIELDS",
    "HANDED_OVER",
    "HANDOVER",
    "HEALTH",
    "INSPECTORS",
    "NOTICES",
    "OBJECTIONS",
    "OPERATIONS",
    "PASS_OVER",
    "TASK_FIELDS",
    "VIEWS",
    "WAITS",
    "Arguments",
    "Command",
    "Pager",
    "Query",
    "ReadArguments",
    "Release",
    "Reply",
    "Rows",
    "Section",
    "Supplies",
    "Task",
    "Text",
    "View",
    "Wait",
    "WriteArguments",
    "entry_events",
    "task_events",
]
