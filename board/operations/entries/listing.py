"""`list_keys`, and an entry's history."""

import re
from typing import Literal

from pydantic import Field

from tallyboard.board.operations.entries.read import summary
from tallyboard.board.operations.entries.replies import EntriesReply, EntryRow, HistoryReply
from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.kernel import Context
from tallyboard.policies import entries
from tallyboard.projections.entries import address, queries
from tallyboard.projections.entries.queries import Version

_PAGE = re.compile(r"before\.([0-9]{1,15})")


class ListArguments(ReadArguments):
    UNLISTED = frozenset({"hidden"})

    hidden: bool = Field(False, description="List the refuted, superseded and archived ones instead.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    kind: values.Kind | None = Field(
        None, description="Only this kind. Logs, of kind `output`, are listed only so."
    )
    mode: Literal["ref", "digest", "table"] = Field(
        "digest", description="`table` adds each one's author and age."
    )


class HistoryArguments(ReadArguments):
    uri: values.Uri = Field(description="The entry.")


def _detail(ctx: Context, version: Version) -> EntryRow:
    age_s = max(0, ctx.wall_ms - version.at) // 1000
    return summary(ctx, version) | {"author": version.author, "age_s": age_s}


def version_row(ctx: Context, version: Version) -> EntryRow:
    return compact(_detail(ctx, version) | {"appended": maybe(version.base < version.version or None)})


def _list(ctx: Context, arguments: ListArguments) -> Reply[EntriesReply]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    left, before = queries.count(ctx.view, topics, arguments.kind, hidden=arguments.hidden), ctx.head.seq + 1
    if arguments.page is not None:
        match = _PAGE.fullmatch(arguments.page)
        if match is None:
            raise bad_page(arguments.page)
        before = int(match[1])
        left -= queries.count(ctx.view, topics, arguments.kind, before, arguments.hidden)
    found = queries.newest(
        ctx.view, topics, arguments.kind, before, most_rows(arguments.budget_tokens) // 3, arguments.hidden
    )
    rows = [
        _detail(ctx, one) if arguments.mode == "table" else summary(ctx, one, arguments.mode == "digest")
        for one in found
    ]
    starts = [before, *(one.seq for one in found)]
    logs = 0 if arguments.kind else queries.count(ctx.view, topics, address.LOG_KIND, hidden=arguments.hidden)
    return Reply(
        EntriesReply(not_shown={address.LOG_KIND: logs}) if logs else EntriesReply(),
        [
            Rows(
                "entries",
                columns.ENTRY_DETAILS,
                rows,
                left - len(rows),
                page_at=lambda n: f"before.{starts[n]}",
            )
        ],
    )


def _history(ctx: Context, arguments: HistoryArguments) -> Reply[HistoryReply]:
    latest = entries.visible(ctx, address.parse(arguments.uri))

    def describe(number: int) -> EntryRow:
        return version_row(ctx, queries.get(ctx.view, latest.uri, number))

    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("versions", columns.ENTRY_DETAILS[1:], range(latest.version, 0, -1), describe)
    return pager.reply(HistoryReply(uri=latest.uri))


LIST = Query(
    name="list_keys",
    description="List entries, newest first.",
    arguments=ListArguments,
    reply=EntriesReply,
    right="read",
    tool_sets=("all", "store"),
    answer=_list,
)
HISTORY = Query(
    name="history",
    description="An entry's versions, newest first.",
    arguments=HistoryArguments,
    reply=HistoryReply,
    right="read",
    tool_sets=(),
    answer=_history,
)

PROVIDES = (OPERATIONS.provide(LIST), OPERATIONS.provide(HISTORY))
