"""What a plug-in needs, beside `tallyboard.kernel`, to add tools and to extend the built-in ones.

Whatever one built-in feature uses of another is here. To share more, export it here, and name its module in
the contract `plugin-api` of pyproject.toml.
"""

from tallyboard.board.extension_points import (
    BRIEF,
    CLAIM_REPLY,
    ENTRY_FIELDS,
    HANDOVER,
    HEALTH,
    NEEDS,
    NOTICES,
    TASK_DETAILS,
    TASK_FIELDS,
    VIEWS,
    WAITS,
    Need,
    StatusView,
    Wait,
)
from tallyboard.board.history.time_spec import span as period
from tallyboard.board.operations.settings import change as change_setting
from tallyboard.board.operations.tasks.planning import TaskFields
from tallyboard.board.operations.tasks.replies import FailureRow, TaskLanding
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, Fields, ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.brief import Section
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, compact, maybe, row
from tallyboard.board.wiring import event_type
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import SETTING_CHANGED, event_text, setting_value
from tallyboard.policies import access
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.access import agent_topics, may, voter
from tallyboard.policies.entries import cited as cited_entry
from tallyboard.policies.entries import last_read as last_read_version
from tallyboard.policies.entries import recognise as parse_entry_address
from tallyboard.policies.governance.credentials import find as find_credential
from tallyboard.policies.governance.opinions import ENTRY_JUDGES, TASK_JUDGES, Opinion
from tallyboard.policies.inspection import FILE_CHECKS, INSPECTORS, Check
from tallyboard.policies.mail import Origin, Outgoing, notify, visible_thread
from tallyboard.policies.mail import mark as mark_mail
from tallyboard.policies.mail import reached as reached_in_thread
from tallyboard.policies.mail import send as send_mail
from tallyboard.policies.tasks.blockers import PAUSES, REVIEWABLE, Pause
from tallyboard.policies.tasks.claiming import HANDED_OVER, OBJECTIONS, PASS_OVER
from tallyboard.policies.tasks.editing import AFTER_EDIT, Edit
from tallyboard.policies.tasks.editing import edit as edit_task
from tallyboard.policies.tasks.lookup import draft as task_draft
from tallyboard.policies.tasks.lookup import sees as sees_task
from tallyboard.policies.tasks.lookup import visible as visible_task
from tallyboard.policies.tasks.parking import park as park_task
from tallyboard.policies.tasks.planning import WOULD_HOLD, NewTask, Wording
from tallyboard.policies.tasks.planning import add as add_tasks
from tallyboard.policies.tasks.planning import add_one as add_task
from tallyboard.policies.tasks.planning import topic_for as task_topic
from tallyboard.policies.tasks.readiness import (
    HELD_BACK,
    HOLDS,
    IRREVOCABLE,
    is_clear_but_for_holds,
    recheck,
    recheck_found,
    recheck_with_children,
)
from tallyboard.policies.tasks.references import HIDDEN, REFERENCES, Reference
from tallyboard.policies.tasks.references import topics as reference_topics
from tallyboard.policies.tasks.releasing import COMPLETION, MUST_LAND, Release, done_or_deferred
from tallyboard.policies.tasks.steering import UNLANDED
from tallyboard.projections import agents, grants, leases, quotas, refusals, reviews, threads
from tallyboard.projections.entries import address as entry_addresses
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entry_queries
from tallyboard.projections.entries.apply import hide as hide_entry
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.entries.queries import find as find_entry
from tallyboard.projections.landing import events as landing_events
from tallyboard.projections.landing import queries as landing_queries
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.mail import queries as mail_queries
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.paths import keys as path_keys
from tallyboard.projections.paths import queries as path_queries
from tallyboard.projections.paths.queries import held as held_paths
from tallyboard.projections.reviews import REVIEWED as TASK_REVIEWED
from tallyboard.projections.spend import events as spend_events
from tallyboard.projections.spend import queries as spend_queries
from tallyboard.projections.tasks import backlog as task_backlog
from tallyboard.projections.tasks import browsing as task_lists
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as task_queries
from tallyboard.projections.tasks import queue as task_queue
from tallyboard.projections.tasks import references as task_references
from tallyboard.projections.tasks.browsing import held as held_tasks
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.tasks.queries import find as find_task
from tallyboard.projections.tasks.queries import title as task_title
from tallyboard.projections.tasks.queue import counts as task_counts
from tallyboard.projections.tasks.references import inputs as task_inputs
from tallyboard.projections.trust import events as trust_events
from tallyboard.projections.trust import queries as trust_queries
from tallyboard.projections.trust import score as trust_score
from tallyboard.projections.trust.queries import assess as entry_trust

__all__ = [
    "AFTER_EDIT",
    "BRIEF",
    "CLAIM_REPLY",
    "COMPLETION",
    "ENTRY_FIELDS",
    "ENTRY_JUDGES",
    "FILE_CHECKS",
    "HANDED_OVER",
    "HANDOVER",
    "HEALTH",
    "HELD_BACK",
    "HIDDEN",
    "HOLDS",
    "INSPECTORS",
    "IRREVOCABLE",
    "MUST_LAND",
    "NEEDS",
    "NOTICES",
    "OBJECTIONS",
    "OPERATIONS",
    "PASS_OVER",
    "PAUSES",
    "REFERENCES",
    "REVIEWABLE",
    "SETTING_CHANGED",
    "TASK_DETAILS",
    "TASK_FIELDS",
    "TASK_JUDGES",
    "TASK_REVIEWED",
    "UNLANDED",
    "VIEWS",
    "WAITS",
    "WOULD_HOLD",
    "Arguments",
    "BaseReply",
    "Check",
    "Command",
    "Edit",
    "FailureRow",
    "Fields",
    "Need",
    "NewTask",
    "Opinion",
    "Origin",
    "Outgoing",
    "Pager",
    "Pause",
    "Place",
    "Query",
    "ReadArguments",
    "Reference",
    "Release",
    "Reply",
    "Rows",
    "Section",
    "Speller",
    "StatusView",
    "Supplies",
    "Task",
    "TaskFields",
    "TaskLanding",
    "Version",
    "Wait",
    "Wording",
    "WriteArguments",
    "access",
    "add_task",
    "add_tasks",
    "agent_topics",
    "agents",
    "change_setting",
    "cited_entry",
    "compact",
    "done_or_deferred",
    "edit_task",
    "entry_addresses",
    "entry_events",
    "entry_queries",
    "entry_trust",
    "event_text",
    "event_type",
    "find_credential",
    "find_entry",
    "find_task",
    "grants",
    "held_paths",
    "held_tasks",
    "hide_entry",
    "is_clear_but_for_holds",
    "landing_events",
    "landing_queries",
    "last_read_version",
    "lease_rules",
    "leases",
    "mail_events",
    "mail_queries",
    "mark_mail",
    "may",
    "maybe",
    "notify",
    "park_task",
    "parse_entry_address",
    "path_events",
    "path_keys",
    "path_queries",
    "period",
    "quotas",
    "reached_in_thread",
    "recheck",
    "recheck_found",
    "recheck_with_children",
    "reference_topics",
    "refusals",
    "reviews",
    "row",
    "sees_task",
    "send_mail",
    "setting_value",
    "spend_events",
    "spend_queries",
    "task_backlog",
    "task_counts",
    "task_draft",
    "task_events",
    "task_inputs",
    "task_lists",
    "task_queries",
    "task_queue",
    "task_references",
    "task_title",
    "task_topic",
    "threads",
    "trust_events",
    "trust_queries",
    "trust_score",
    "values",
    "visible_task",
    "visible_thread",
    "voter",
]
