"""A task's inputs and results. Addresses are in an event's data, and all else in its erasable text."""

from collections.abc import Mapping
from typing import Any

from tallyboard.kernel import ERASED, View, read_event, read_text
from tallyboard.projections.tasks.queries import Attempt, Task

# For each list, the key in the data that says at which positions the text's items belong.
POSITIONS = {"inputs": "inputs_in_text", "results": "results_in_text"}


def merged(data: Mapping[str, Any], text: Mapping[str, Any] | None) -> dict[str, Any]:
    """An event's data with the lists as they were given. `text` is None where it was erased."""
    whole = dict(data)
    for field, key in POSITIONS.items():
        if positions := whole.pop(key, None):
            items = whole[field] = list(data.get(field, ()))
            for index, position in enumerate(positions):
                items.insert(position, ERASED if text is None else text[field][index])
    return whole


def inputs(view: View, task: Task) -> list[str]:
    """All of the task's inputs, where `task.inputs` has only the addresses."""
    return _whole(view, task.inputs_seq, "inputs", task.inputs)


def results(view: View, attempt: Attempt) -> list[str]:
    if attempt.digest_seq is None:
        return attempt.results
    return _whole(view, attempt.digest_seq, "results", attempt.results)


def _whole(view: View, seq: int, field: str, addresses: list[str]) -> list[str]:
    text = read_text(view, seq)
    if (text is not None and field not in text) or (event := read_event(view, seq)) is None:
        return addresses
    whole: list[str] = merged({**event.data, field: addresses}, text)[field]
    return whole
