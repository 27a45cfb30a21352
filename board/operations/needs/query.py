"""`needs`: the one list of what waits for the person. Features add to it through `NEEDS`."""

from itertools import islice
from typing import NamedTuple, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, Topics, board_identity

COLUMNS = ("kind", "id", "text", "command")
MOST_OF_A_KIND = 100
_LINE_CHARS = 300


class Gathered(NamedTuple):
    # The most urgent first, and then the newest.
    needs: list[Need]
    # The kinds of which there are more.
    partial: list[str]


class NeedsArguments(ReadArguments):
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class NeedRow(TypedDict):
    kind: str
    id: str
    text: str
    command: str
    key: str
    seq: int


class NeedsReply(BaseReply):
    board: str
    board_id: str
    partial: NotRequired[list[str]]
    needs: NotRequired[list[NeedRow]]


def gather(ctx: Context, topics: Topics) -> Gathered:
    needs, partial = [], []
    for provide in ctx.extensions(NEEDS):
        found = list(islice(provide(ctx, topics), MOST_OF_A_KIND + 1))
        needs += found[:MOST_OF_A_KIND]
        partial += [need.kind for need in found[MOST_OF_A_KIND:]]
    return Gathered(sorted(needs, key=lambda need: (need.priority, -need.seq)), partial)


def one_line(text: str, most_chars: int = _LINE_CHARS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most_chars else line[: most_chars - 1] + "…"


def as_row(need: Need) -> NeedRow:
    return NeedRow(
        kind=need.kind, id=need.id, text=one_line(need.text), command=need.command, key=need.key, seq=need.seq
    )


def _needs(ctx: Context, arguments: NeedsArguments) -> Reply[NeedsReply]:
    found = gather(ctx, ctx.caller.scope.topics.narrow(arguments.topic))
    pager, board = Pager(arguments.page, arguments.budget_tokens), board_identity(ctx.view)
    pager.rows("needs", (*COLUMNS, "key", "seq"), found.needs, as_row, even_if_empty=True)
    head = NeedsReply(board=board.name, board_id=board.id, partial=maybe(found.partial))
    return pager.reply(compact(head))


QUERY = Query(
    name="needs",
    description="What waits for the person, the most urgent first, each with the command that settles it.",
    details="The built-in kinds are `question`, `mail`, `failed`, `parked`, `stuck` (behind a task that "
    "is cancelled, or has failed in another topic), `review`, `gate`, `landing`, `budget`, `import`, "
    "`paused` (a thread), `dispute` and `peer`. Mail that only continues a group's discussion comes last. "
    f"It gives the newest {MOST_OF_A_KIND} of each, and `partial` names the kinds that have more. `key` is "
    "new whenever the thing needs the person anew, and `seq` is the position since which it has waited. "
    "`mail` is the operator's for the operator and auditors, and otherwise the caller's own. The last "
    "message whose reply would answer a question is shown as part of that, and stays in the inbox.",
    arguments=NeedsArguments,
    reply=NeedsReply,
    right="read",
    tool_sets=(),
    answer=_needs,
    shows_presence=False,
)

PROVIDES = (OPERATIONS.provide(QUERY),)
