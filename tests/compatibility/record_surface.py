"""Records additions to the public surface, and refuses to record a loss. `make docs` runs it."""

import json
import sys
from pathlib import Path
from unittest import mock

from tests.compatibility.replies import replies
from tests.compatibility.surface import BOUNDS, surface

RECORD = Path(__file__).with_name("surface.jsonl")
REMEDY = (
    "Users' scripts depend on these, so restore them. `make docs` records additions. "
    f"If one was never released, delete its line from tests/compatibility/{RECORD.name} first."
)
# Where one of these is absent, anything goes.
RESTRICTIONS = ("requires", "types", "choices", *BOUNDS)


def current():
    # Listing the routes calls nothing on the board.
    return surface(mock.Mock()) | replies()


def recorded():
    return dict(map(json.loads, RECORD.read_text().splitlines())) if RECORD.exists() else {}


def losses(then, now):
    for name, old in then.items():
        if (new := now.get(name)) is None:
            yield f"{name} is gone"
            continue
        for key in sorted({*old, *new}):
            if not _still_holds(key, old.get(key), new.get(key)):
                yield f"{name}: {key} was {old.get(key)}, and is {new.get(key)}"


def _still_holds(key, old, new):
    if old is None or new is None:
        return (new if key in RESTRICTIONS else old) is None
    if key in BOUNDS:
        return new <= old if key.startswith("min") else new >= old
    if key == "requires":
        return {*new} <= {*old}
    if key == "positional":
        return new[: len(old)] == old
    return {*new} >= {*old} if isinstance(old, list) else new == old


def main():
    now = current()
    if lost := [*losses(recorded(), now)]:
        sys.exit("\n".join((*lost, REMEDY)))
    RECORD.write_text("".join(json.dumps(entry) + "\n" for entry in sorted(now.items())))


if __name__ == "__main__":
    main()
