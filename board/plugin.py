"""What a plug-in needs, beside `tallyboard.kernel`, to add tools and to extend the built-in ones."""

from tallyboard.board import values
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
from tallyboard.board.render.reply import Pager, Reply, row
from tallyboard.kernel.journal import words as event_text
from tallyboard.policies.governance.judging import ENTRY_JUDGES, TASK_JUDGES, Opinion
from tallyboard.policies.inspection import INSPECTORS
from tallyboard.policies.mail import notify
from tallyboard.policies.tasks.claiming import HANDED_OVER, OBJECTIONS, PASS_OVER
from tallyboard.policies.tasks.lookup import visible as visible_task
from tallyboard.policies.tasks.releasing import COMPLETION, Release
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import events as trust_events
from tallyboard.projections.trust import queries as trust

__all__ = [
    "BRIEF",
    "COMPLETION",
    "ENTRY_FIELDS",
    "ENTRY_JUDGES",
    "HANDED_OVER",
    "HANDOVER",
    "HEALTH",
    "INSPECTORS",
    "NOTICES",
    "OBJECTIONS",
    "OPERATIONS",
    "PASS_OVER",
    "TASK_FIELDS",
    "TASK_JUDGES",
    "VIEWS",
    "WAITS",
    "Arguments",
    "Command",
    "Opinion",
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
    "Version",
    "View",
    "Wait",
    "WriteArguments",
    "entries",
    "entry_events",
    "event_text",
    "mail_events",
    "notify",
    "path_events",
    "row",
    "task_events",
    "tasks",
    "trust",
    "trust_events",
    "values",
    "visible_task",
]
