"""What a plug-in needs, beside `tallyboard.kernel`, to add tools and to extend the built-in ones."""

from tallyboard.board.arguments import Arguments, ReadArguments, WriteArguments
from tallyboard.board.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.points import BRIEF, HANDOVER, NOTICES, VIEWS, WAITS, View, Wait
from tallyboard.board.render.reply import Pager, Reply, Rows, Text
from tallyboard.policies.tasks.claiming import OBJECTIONS
from tallyboard.policies.tasks.releasing import COMPLETION

__all__ = [
    "BRIEF",
    "COMPLETION",
    "HANDOVER",
    "NOTICES",
    "OBJECTIONS",
    "OPERATIONS",
    "VIEWS",
    "WAITS",
    "Arguments",
    "Command",
    "Pager",
    "Query",
    "ReadArguments",
    "Reply",
    "Rows",
    "Supplies",
    "Text",
    "View",
    "Wait",
    "WriteArguments",
]
