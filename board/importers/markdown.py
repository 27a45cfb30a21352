"""A plain Markdown checklist. Its order implies nothing, so only the dependencies that it states count."""

import re

from tallyboard.board.importers import dependencies
from tallyboard.board.importers.checklist import Checklist
from tallyboard.board.importers.plan import Plan

_ID = re.compile(r"(T[0-9]{3,}[a-z]?):?\s+(.+)")


def without_links(text: str) -> Plan:
    plan = Checklist(Plan("markdown")).read(text)
    for item in plan.items:
        if named := _ID.fullmatch(item.title):
            item.id, item.title = named[1], named[2]
    return plan


def read(text: str) -> Plan:
    plan = without_links(text)
    names = {item: name for item in plan.items if (name := dependencies.leading_name(item.id or item.title))}
    dependencies.Reader(plan, names).read_tasks(plan.items, is_ordered=False)
    return plan
