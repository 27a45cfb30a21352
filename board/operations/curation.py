"""The operator's `survey`, `curate` and `pin`."""

from functools import partial
from typing import NamedTuple, NotRequired

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Decision
from tallyboard.policies import entries
from tallyboard.policies.access import switched_off
from tallyboard.policies.governance import curation
from tallyboard.projections.entries import address
from tallyboard.projections.trust.events import Key


class SurveyArguments(Arguments):
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class CurateArguments(WriteArguments, SurveyArguments):
    file_tasks: bool = Field(False, description="Add a task to roll up each crowded topic.")


class PinArguments(WriteArguments):
    uri: values.Uri = Field(description="The entry.")
    pinned: bool = Field(True, description="False lets it age again.")


class CurateReply(BaseReply):
    archived: list[str]
    crowded: list[str]
    tasks: list[str]
    more: NotRequired[bool]


class PinReply(BaseReply):
    uri: str
    pinned: bool


def _require_curation(ctx: Context) -> None:
    if not ctx.rules.switches["curation"]:
        raise switched_off("curation")


class _Curation(NamedTuple):
    arguments: CurateArguments
    archived: list[str]
    last_batch: list[Key]
    more: bool


async def _archive_most(arguments: CurateArguments, supplies: Supplies) -> _Curation:
    def find(ctx: Context) -> tuple[list[Key], bool]:
        if supplies.is_repeat(ctx):
            return [], False
        _require_curation(ctx)
        return curation.to_archive(ctx, ctx.caller.scope.topics.narrow(arguments.topic))

    # Nobody may have looked since the entries' lifetimes ran out.
    for _ in range(curation.PER_CALL // curation.PER_BATCH):
        if not await supplies.look(curation.is_due):
            break
        await supplies.write(partial(curation.archive, versions=[]))
    (left, more), archived = await supplies.look(find), []
    while len(left) > curation.PER_BATCH:
        archived += await supplies.write(partial(curation.archive, versions=left[: curation.PER_BATCH]))
        left = left[curation.PER_BATCH :]
    return _Curation(arguments, archived, left, more)


def _curate(ctx: Context, prepared: _Curation) -> Decision[curation.Curated]:
    _require_curation(ctx)
    topics = ctx.caller.scope.topics.narrow(prepared.arguments.topic)
    archived = prepared.archived + (yield from curation.archive(ctx, prepared.last_batch))
    return (yield from curation.conclude(ctx, topics, archived, prepared.more, prepared.arguments.file_tasks))


def _curated(done: curation.Curated) -> Reply[CurateReply]:
    return Reply(
        compact(
            CurateReply(
                archived=done["archived"],
                crowded=done["crowded"],
                tasks=done["tasks"],
                more=maybe(done.get("more")),
            )
        )
    )


def _survey(ctx: Context, arguments: SurveyArguments) -> Reply[CurateReply]:
    _require_curation(ctx)
    return _curated(curation.survey(ctx, ctx.caller.scope.topics.narrow(arguments.topic)))


def _pin(ctx: Context, arguments: PinArguments) -> Decision[str]:
    version = entries.visible(ctx, address.parse(arguments.uri))
    yield from curation.pin(ctx, version, arguments.pinned)
    return version.uri


SURVEY = Query(
    name="survey",
    description="What `curate` would do.",
    arguments=SurveyArguments,
    reply=CurateReply,
    right="audit",
    tool_sets=(),
    answer=_survey,
)
CURATE = Command(
    name="curate",
    description="Archive the entries that are stale and that nothing depends on. Nothing is deleted. "
    "Repeat it while the reply has `more`.",
    details="An entry that is depended on gets another lifetime: an input of an unfinished task, or the "
    "target of a link, other than `supersedes` and `contradicts`, from a listed entry that is "
    "not stale. If over 1,000 go stale at once, each call to the board marks the next 1,000; "
    "setting a lifetime marks all that it makes due. One call archives at most 5,000.",
    arguments=CurateArguments,
    reply=CurateReply,
    right="operate",
    tool_sets=(),
    policy="curation",
    prepare=_archive_most,
    decide=_curate,
    answer=lambda ctx, arguments, curated: _curated(curated),
)
PIN = Command(
    name="pin",
    description="Keep an entry from going stale, or bring it back from the archive.",
    arguments=PinArguments,
    reply=PinReply,
    right="operate",
    tool_sets=(),
    policy="curation",
    decide=_pin,
    answer=lambda ctx, arguments, uri: Reply(PinReply(uri=uri, pinned=arguments.pinned)),
)

PROVIDES = (
    OPERATIONS.provide(SURVEY),
    OPERATIONS.provide(CURATE),
    OPERATIONS.provide(PIN),
)
