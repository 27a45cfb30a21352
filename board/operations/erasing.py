"""The operator's `erase`."""

from typing import Annotated

from pydantic import Field

from tallyboard.board import values
from tallyboard.board.arguments import WriteArguments
from tallyboard.board.operation import OPERATIONS, Command
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import (
    Context,
    Decision,
    Refusal,
    erasure,
    limits,
)
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import faults
from tallyboard.policies import entries as entry_rules
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries


class EraseArguments(WriteArguments):
    seqs: Annotated[list[values.Position], Field(max_length=limits.TASKS_PER_CALL)] = Field(
        [], description="The events whose text is to go."
    )
    uris: Annotated[list[values.Uri], Field(max_length=limits.ITEMS_PER_CALL)] = Field(
        [], description="Entries, with every version; or with `@N`, what that version added."
    )
    reason: values.Title = Field(description="Why, for the auditor.")


def _erase(ctx: Context, arguments: EraseArguments) -> Decision[list[int]]:
    if not (arguments.seqs or arguments.uris):
        raise Refusal("invalid", "Name what to erase: seqs, uris or both.")
    seqs = list(arguments.seqs)
    for where in map(address.parse, arguments.uris):
        last = entry_rules.visible(ctx, where).version
        seqs += (version.seq for version in entries.versions(ctx.view, where.uri, where.version or 1, last))
    return erasure.erase(ctx, seqs, arguments.reason)


def _scrub(store: Store) -> None:
    with faults.after("The text is gone from the board, but not yet from its files."):
        is_finished = erasure.finish(store)
    if not is_finished:
        raise Refusal(
            "busy",
            "The text is gone from the board, but a reader still keeps its bytes in the files. Repeat this "
            "when the reader has finished; the next process that opens the board also completes it.",
        )


ERASE = Command(
    name="erase",
    description="Remove the free text of events from the board and its files. The chain still verifies.",
    arguments=EraseArguments,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_erase,
    answer=lambda ctx, arguments, seqs: Reply({"erased": seqs}),
    complete=_scrub,
    destructive=True,
)

PROVIDES = (OPERATIONS.provide(ERASE),)
