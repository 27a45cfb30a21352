"""The journal for a person: its latest events, and how far it has been verified."""

import threading
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import Field

from tallyboard.board.operations.journal import EventRow, Filter, Interest, shown
from tallyboard.board.operations.page.replies import LatestEventsReply, VerificationReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Refusal, artifacts, journal
from tallyboard.kernel.audit.check import ChainCheck, fault
from tallyboard.kernel.audit.verify import parsed, read_artifact
from tallyboard.kernel.storage import Store, View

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


class VerificationArguments(Arguments):
    again: bool = Field(False, description="Begin again at the first event.")


def _clipped(value: Any) -> Any:
    return value[:_TEXT_CHARS] + "…" if isinstance(value, str) and len(value) > _TEXT_CHARS else value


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


@dataclass
class _Progress:
    """This process's own pass over the journal. Each call takes it further."""

    began_at: int
    check: ChainCheck = field(default_factory=ChainCheck)
    fault: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def _step(check: ChainCheck, store: Store, view: View) -> None:
    if check.head.seq:
        last = next(journal.records(view, check.head.seq - 1), None)
        if last is None or last.hash != check.head.hash:
            raise fault(check.head.seq, "it has been removed or replaced since it was verified")
    records = journal.records(view, check.head.seq)
    for record in islice(records, STEP_EVENTS):
        fields = parsed(record, check)
        if sha256 := check.feed(record, fields):
            read_artifact(store, record.seq, artifacts.Artifact(fields["data"]["artifact"], sha256))
    if next(records, None) is None:
        check.finish()


_PASSES: WeakKeyDictionary[Store, _Progress] = WeakKeyDictionary()


def _verify(again: bool, now_ms: int, reply: Reply[VerificationReply], store: Store) -> None:
    if again:
        _PASSES.pop(store, None)
    progress = _PASSES.setdefault(store, _Progress(now_ms))
    with progress.lock:
        if progress.fault is None:
            try:
                with store.reading() as view:
                    _step(progress.check, store, view)
            except Refusal as refusal:
                # How much of the step counted is not known, unless the journal itself is at fault.
                if refusal.code != "damaged":
                    _PASSES.pop(store, None)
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
VERIFICATION = Query(
    name="verification",
    description="Verify more of the journal, from where this process stopped, and say how it stands.",
    arguments=VerificationArguments,
    reply=VerificationReply,
    right="audit",
    tool_sets=(),
    catches_up=False,
    answer=_verification,
)

PROVIDES = (OPERATIONS.provide(LATEST), OPERATIONS.provide(VERIFICATION))
