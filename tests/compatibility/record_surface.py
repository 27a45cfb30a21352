"""Records the public surface, and refuses a loss that the changelog does not name. `make docs` runs it."""

import json
import re
import sys
from pathlib import Path
from unittest import mock

from tests.compatibility.replies import replies
from tests.compatibility.surface import BOUNDS, surface

RECORD = Path(__file__).with_name("surface.jsonl")
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
REMEDY = (
    "Users' scripts depend on these, so restore them. `make docs` records additions. "
    "If users gain from a break, put its name in backticks under Upgrading in CHANGELOG.md, with the step. "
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


def breaks(then, now):
    """The losses that the changelog does not announce."""
    named = _announced()
    return [*losses({name: old for name, old in then.items() if not _is_named(name, now, named)}, now)]


def _announced():
    """Only the newest release counts, so that an old step excuses no new break."""
    newest = re.split(r"^## ", CHANGELOG.read_text("utf-8"), flags=re.MULTILINE)[1]
    section = re.search(r"^### Upgrading\n(.*?)(?=^### |\Z)", newest, re.MULTILINE | re.DOTALL)
    prose = re.sub(r"```.*?```", "", section[1], flags=re.DOTALL) if section else ""
    return {" ".join(name.split()) for name in re.findall(r"`([^`]+)`", prose)}


def _is_named(name, now, named):
    """With or without its kind. What has gone takes its arguments, options and members with it."""
    wholes = [name[: part.start()] for part in re.finditer(r"[ .(\[]", name)][1:]
    for one in (name, *(whole for whole in wholes if not any(_is_within(key, whole) for key in now))):
        bare = one.partition(" ")[2]
        if named & {one, bare, bare.removeprefix("tallyboard ")}:
            return True
    return False


def _is_within(name, whole):
    return name.startswith(whole) and name[len(whole) : len(whole) + 1] in ("", " ", ".", "(", "[")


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
    if lost := breaks(recorded(), now):
        sys.exit("\n".join((*lost, REMEDY)))
    RECORD.write_text("".join(json.dumps(entry) + "\n" for entry in sorted(now.items())))


if __name__ == "__main__":
    main()
