"""Whether a call may be made again, when the process that had it ended without an answer."""

from collections.abc import Mapping
from typing import Any

from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import MAYBE_WRITTEN
from tallyboard.kernel.registry import load_rules

# A call that has seen this many processes die may be what kills them.
_MOST_LOSSES = 3


def built_in() -> dict[str, Operation]:
    return {operation.name: operation for operation in load_rules(catalog()).extensions(OPERATIONS)}


def why_not_again(operation: Operation | None, arguments: Mapping[str, Any], losses: int) -> Refusal | None:
    """An operation that is not known may be a plug-in's write."""
    writes = operation is None or isinstance(operation, Command)
    is_safe = not writes or arguments.get("key") or (isinstance(operation, Command) and operation.repeatable)
    if is_safe and losses < _MOST_LOSSES:
        return None
    cause = "The board's shared process ended before it answered."
    if not writes:
        return Refusal("unavailable", cause, remedy="Try again.")
    return Refusal(
        "outcome_unknown", cause, effect=MAYBE_WRITTEN, remedy="Look at the board before you try again."
    )
