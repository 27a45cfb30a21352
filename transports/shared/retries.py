"""Whether a call may be made again, when the process that had it ended without an answer."""

from collections.abc import Mapping
from typing import Any

from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation, Query
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import MAYBE_WRITTEN
from tallyboard.kernel.registry import load_rules

# A call that has seen this many processes die may be what kills them.
_MOST_LOSSES = 3
_LOST = "The board's shared process ended before it answered."


def built_in() -> dict[str, Operation]:
    return {operation.name: operation for operation in load_rules(catalog()).extensions(OPERATIONS)}


def why_not_again(operation: Operation | None, arguments: Mapping[str, Any], losses: int) -> Refusal | None:
    if isinstance(operation, Query):
        return None if losses < _MOST_LOSSES else Refusal("unavailable", _LOST, remedy="Try again.")
    # An operation that is not known may be a plug-in's write.
    is_safe = arguments.get("key") or (isinstance(operation, Command) and operation.repeatable)
    if is_safe and losses < _MOST_LOSSES:
        return None
    return _unknown(_LOST, "Look at the board before you try again.")


def instead_of(refusal: Refusal | None, operation: Operation | None) -> Refusal | None:
    """A second try that cannot reach the board says that nothing was written, but the first may have."""
    if refusal is None or refusal.code not in ("busy", "unavailable") or isinstance(operation, Query):
        return None
    return _unknown(f"{_LOST} {refusal.cause}", "Repeat the call exactly, which writes nothing twice.")


def _unknown(cause: str, remedy: str) -> Refusal:
    return Refusal("outcome_unknown", cause, effect=MAYBE_WRITTEN, remedy=remedy)
