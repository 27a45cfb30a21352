"""What a plug-in needs, beside `tallyboard.kernel`, to add tools and to extend the built-in ones."""

from tallyboard.board.extension_points import (
    BRIEF,
    ENTRY_FIELDS,
    HANDOVER,
    HEALTH,
    NOTICES,
    TASK_FIELDS,
    VIEWS,
    WAITS,
    StatusView,
    Wait,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Pager, Reply, row
from tallyboard.board.wiring import event_type
from tallyboard.kernel.journal import words as event_text
from tallyboard.kernel.settings import CHANGED as SETTING_CHANGED
from tallyboard.kernel.settings import value as setting_value
from tallyboard.policies.access import agent_topics, may
from tallyboard.policies.governance.identity import voter
from tallyboard.policies.governance.judging import ENTRY_JUDGES, TASK_JUDGES, Opinion
from tallyboard.policies.inspection import FILE_CHECKS, INSPECTORS
from tallyboard.policies.mail import notify
from tallyboard.policies.tasks.blockers import REVIEWABLE
from tallyboard.policies.tasks.claiming import HANDED_OVER, OBJECTIONS, PASS_OVER
from tallyboard.policies.tasks.lookup import visible as visible_task
from tallyboard.policies.tasks.planning import add_one as add_task
from tallyboard.policies.tasks.releasing import COMPLETION, Release
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.entries.queries import find as find_entry
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.paths.queries import held as held_paths
from tallyboard.projections.reviews import REVIEWED as TASK_REVIEWED
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks.browsing import held as held_tasks
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.tasks.queries import find as find_task
from tallyboard.projections.tasks.queries import title as task_title
from tallyboard.projections.tasks.queue import counts as task_counts
from tallyboard.projections.tasks.references import inputs as task_inputs
from tallyboard.projections.trust import events as trust_events
from tallyboard.projections.trust.queries import assess as entry_trust

__all__ = [
    "BRIEF",
    "COMPLETION",
    "ENTRY_FIELDS",
    "ENTRY_JUDGES",
    "FILE_CHECKS",
    "HANDED_OVER",
    "HANDOVER",
    "HEALTH",
    "INSPECTORS",
    "NOTICES",
    "OBJECTIONS",
    "OPERATIONS",
    "PASS_OVER",
    "REVIEWABLE",
    "SETTING_CHANGED",
    "TASK_FIELDS",
    "TASK_JUDGES",
    "TASK_REVIEWED",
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
    "Section",
    "StatusView",
    "Supplies",
    "Task",
    "Version",
    "Wait",
    "WriteArguments",
    "add_task",
    "agent_topics",
    "entry_events",
    "entry_trust",
    "event_text",
    "event_type",
    "find_entry",
    "find_task",
    "held_paths",
    "held_tasks",
    "mail_events",
    "may",
    "notify",
    "path_events",
    "row",
    "setting_value",
    "task_counts",
    "task_events",
    "task_inputs",
    "task_title",
    "trust_events",
    "values",
    "visible_task",
    "voter",
]
