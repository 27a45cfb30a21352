"""The operator's `erase`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.board.user_state import set_aside
from tallyboard.board.user_state.backup_erasure import reach_copies
from tallyboard.kernel import (
    Context,
    Decision,
    Event,
    Refusal,
    erasure,
    journal,
    limits,
)
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import errors
from tallyboard.policies import entries as entry_rules
from tallyboard.policies.tasks import references
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries

# Random or hashed, so they tell nothing.
_OPAQUE = ("artifact", "key_hash")


class EraseArguments(WriteArguments):
    seqs: Annotated[list[values.Position], Field(max_length=limits.TASKS_PER_CALL)] = Field(
        [], description="The events whose text is to go."
    )
    uris: Annotated[list[values.Uri], Field(max_length=limits.ITEMS_PER_CALL)] = Field(
        [], description="Entries, with every version; or with `@N`, what that version added."
    )
    reason: values.Title = Field(description="Why, for the auditor.")


class EraseReply(BaseReply):
    erased: list[int]
    # What the chain keeps of those events, by field.
    kept: dict[str, list[str]]


def _erase(ctx: Context, arguments: EraseArguments) -> Decision[list[int]]:
    if not (arguments.seqs or arguments.uris):
        raise Refusal("invalid", "Name what to erase: seqs, uris or both.")
    return erasure.erase(ctx, _targets(ctx, arguments), arguments.reason)


def _targets(ctx: Context, arguments: EraseArguments) -> list[int]:
    seqs = list(arguments.seqs)
    for where in map(address.parse, arguments.uris):
        last = entry_rules.visible(ctx, where).version
        seqs += (version.seq for version in entries.versions(ctx.view, where.uri, where.version or 1, last))
    return seqs


def _erased(ctx: Context, arguments: EraseArguments, seqs: list[int]) -> Reply[EraseReply]:
    kept: dict[str, dict[str, None]] = {}
    # Also of those that were erased before, so that a repeated call tells the same.
    for seq in sorted({*seqs, *_targets(ctx, arguments)}):
        event = journal.event(ctx.view, seq)
        if event is not None and event.erased:
            for field, value in _words(_hashed_fields(ctx, event)):
                kept.setdefault(field, {})[value] = None
    return Reply({"erased": seqs, "kept": {field: list(found) for field, found in sorted(kept.items())}})


def _hashed_fields(ctx: Context, event: Event[Any]) -> Mapping[str, Any]:
    """What callers chose in the event itself, where a change would break the chain."""
    is_task = event.type.startswith("task.")
    data = {**event.data, **references.linked(ctx, event)} if is_task else event.data
    return {**data, "actor": event.actor, "grant": event.grant, "topic": event.topic}


def _words(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            if name not in _OPAQUE:
                yield from _words(inner, f"{field}.{name}" if field else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _words(inner, field)


def _scrub(store: Store) -> None:
    with errors.after("The text is gone from the board, but not yet from its files."):
        reach_copies(store)
        is_finished = erasure.finish(store)
    set_aside.reach(store)
    if not is_finished:
        raise Refusal(
            "busy",
            "The text is gone from the board, but a reader still keeps its bytes in the files. Repeat this "
            "when the reader has finished; the next process that opens the board also completes it.",
        )


ERASE = Command(
    name="erase",
    description="Remove the free text of events from the board and its files. The chain still verifies.",
    details=(
        "An append's earlier text belongs to earlier versions. An erased entry keeps its address, links and "
        "status; `get_state` marks it `erased`, and `note get --out` refuses it. An input stays if it has "
        "the form of an address, and a result if it names an existing entry; in events of release 0.1.0 all "
        "stay. Artifacts that no event owns are deleted too. The next process finishes an erasure that was "
        "cut short. SQLite takes about a second for each 10 MiB of indexed text. PostgreSQL rewrites those "
        "tables in turn and needs room for a copy of each. It is `busy` while an older snapshot is open, as "
        "for a long query, `pg_dump`, any writing transaction, or a replica with `hot_standby_feedback`. In "
        "S3, a locked version makes erasing refuse. It misses a crashed write's object if that process knew "
        "the board by another URL, and a broken upload without the right to clear those."
    ),
    arguments=EraseArguments,
    reply=EraseReply,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_erase,
    answer=_erased,
    complete=_scrub,
    destructive=True,
)

PROVIDES = (OPERATIONS.provide(ERASE),)
