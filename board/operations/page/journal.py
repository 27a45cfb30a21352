"""The journal for a person: its latest events, one in full, and how far it has been verified."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Annotated, Any, NotRequired
from weakref import WeakKeyDictionary

import orjson
from pydantic import Field

from tallyboard.board.operations.journal import Filter, Interest, shown
from tallyboard.board.operations.page.replies import LatestEventsReply, VerificationReply
from tallyboard.board.operations.replies import EventRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.user_state import losses, saved_heads
from tallyboard.kernel import Context, Refusal, clip, journal
from tallyboard.kernel.audit.check import ChainCheck, fault
from tallyboard.kernel.audit.verify import check_end, check_stored
from tallyboard.kernel.storage import Store

_SCAN_EVENTS = 20_000
_TEXT_CHARS = 600
# What one call verifies, so that it answers within a fraction of a second.
STEP_EVENTS = 10_000


class LatestArguments(Arguments):
    before: values.Position | None = Field(None, description="Only events before this position.")
    types: values.Labels = Field([], description="Event types or patterns, such as `task.*`.")
    topic: values.TopicPattern | None = Field(None, description="Only events in this topic or pattern.")
    actor: values.Name | None = Field(None, description="Only what this agent did.")
    quiet: bool = Field(True, description="Whether to give renewals and the other events that wake nobody.")
    limit: Annotated[int, Field(ge=1, le=200)] = Field(50, description="Events in a page.")


class WholeEventArguments(Arguments):
    seq: values.Position = Field(description="The event's position.")


class WholeEventReply(BaseReply):
    event: EventRow
    hash: NotRequired[str]
    record: NotRequired[dict[str, Any]]


class VerificationArguments(Arguments):
    again: bool = Field(False, description="Begin again at the first event.")


def _clipped(value: Any) -> Any:
    return clip(value, _TEXT_CHARS) if isinstance(value, str) else value


def _latest(ctx: Context, arguments: LatestArguments) -> Reply[LatestEventsReply]:
    wanted = Interest.of(
        ctx, Filter.parse(arguments.model_dump(include={"types", "topic", "actor"})), waking=False
    )
    last = ctx.head.seq if arguments.before is None else min(ctx.head.seq, arguments.before - 1)
    found: list[EventRow] = []
    reached = 0
    for event in journal.events_backward(ctx.view, last, max(0, last - _SCAN_EVENTS)):
        reached = event.seq
        if wanted.matches(event) and (arguments.quiet or ctx.rules.wakes(event)):
            text = event.text and {name: _clipped(value) for name, value in event.text.items()}
            found.append(shown(ctx.rules, event._replace(text=text)))
            if len(found) == arguments.limit:
                break
    return Reply(compact(LatestEventsReply(events=found, before=maybe(reached if reached > 1 else None))))


def _whole(ctx: Context, arguments: WholeEventArguments) -> Reply[WholeEventReply]:
    event = journal.event(ctx.view, arguments.seq) if 0 < arguments.seq <= ctx.head.seq else None
    if event is None or not ctx.caller.scope.sees(event):
        raise Refusal("not_found", f"There is no event {arguments.seq} that you may see. Choose another.")
    reply = WholeEventReply(event=shown(ctx.rules, event))
    if ctx.caller.scope.audits:
        record = next(journal.records(ctx.view, event.seq - 1))
        reply["hash"], reply["record"] = event.hash.hex(), orjson.loads(record.body)
    return Reply(reply)


@dataclass
class _Progress:
    """This process's own pass over the journal. Each call takes it further."""

    began_at: int
    # What a pass has verified and the saved head does not cover. Later passes must find it again.
    unsaved: str | None = None
    check: ChainCheck = field(default_factory=ChainCheck)
    fault: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def _step(progress: _Progress, store: Store) -> None:
    check, before = progress.check, progress.check.head
    with store.reading() as view:
        board = ""
        # The check of the chain says better what is wrong with a first event.
        with suppress(Refusal):
            board = saved_heads.board_id(view)
        expected = []
        with suppress(OSError):
            expected = saved_heads.expected(view, store.location, board)
    # A later snapshot, which has all that was saved by now.
    with store.reading() as view:
        if before.seq and journal.hash_at(view, before.seq) != before.hash:
            raise fault(before.seq, "it has been removed or replaced since it was verified")
        records = journal.records(view, before.seq)
        for record in islice(records, STEP_EVENTS):
            check_stored(view, store, check, record)
        if not all(saved_heads.is_in(view, head) for head in expected):
            raise losses.cut_short(view, store.location, board, expected[-1])
        if next(records, None) is not None:
            return
        check_end(view, check)
    if check.head != before:
        saved = saved_heads.save(store)
        progress.unsaved = None if saved and saved.seq >= check.head.seq else check.head.cursor


_PASSES: WeakKeyDictionary[Store, _Progress] = WeakKeyDictionary()


def _begin_again(progress: _Progress, now_ms: int) -> None:
    progress.began_at, progress.check, progress.fault = now_ms, ChainCheck(progress.unsaved), None


def _verify(again: bool, now_ms: int, reply: Reply[VerificationReply], store: Store) -> None:
    progress = _PASSES.setdefault(store, _Progress(now_ms))
    with progress.lock:
        if again:
            _begin_again(progress, now_ms)
        if progress.fault is None:
            try:
                _step(progress, store)
            except Refusal as refusal:
                # How much of the step counted is not known, unless the journal itself is at fault.
                if refusal.code != "damaged":
                    _begin_again(progress, now_ms)
                    raise
                progress.fault = refusal.message
        head = progress.check.head
        is_through = head.seq >= reply.head["events"]
        reply.head["state"] = "damaged" if progress.fault else "verified" if is_through else "checking"
        reply.head |= {"checked": head.seq, "began_at": progress.began_at}
        reply.head = compact(reply.head | {"cursor": maybe(head.cursor), "fault": maybe(progress.fault)})


def _verification(ctx: Context, arguments: VerificationArguments) -> Reply[VerificationReply]:
    return Reply(
        {"events": ctx.head.seq}, complete=partial(_verify, arguments.again, ctx.wall_ms), is_slow=True
    )


LATEST = Query(
    name="latest_events",
    description="The events that the caller may see, newest first, with long texts cut short.",
    arguments=LatestArguments,
    reply=LatestEventsReply,
    right="read",
    tool_sets=(),
    answer=_latest,
)
WHOLE = Query(
    name="whole_event",
    description="One event with all of its text. An auditor also gets its hash and its fields as journaled.",
    arguments=WholeEventArguments,
    reply=WholeEventReply,
    right="read",
    tool_sets=(),
    answer=_whole,
)
VERIFICATION = Query(
    name="verification",
    description="Verify more of the journal, from where this process stopped, and say how it stands.",
    details="It makes the checks of `tallyboard verify` without options, and advances the saved head.",
    arguments=VerificationArguments,
    reply=VerificationReply,
    right="audit",
    tool_sets=(),
    catches_up=False,
    answer=_verification,
)

PROVIDES = tuple(OPERATIONS.provide(query) for query in (LATEST, WHOLE, VERIFICATION))
