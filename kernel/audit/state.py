"""The whole board as canonical JSON: the same bytes for the same journal, on any store."""

from collections.abc import Iterator

from tallyboard.kernel import journal, settings
from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import View


def state(view: View, rules: Rules) -> Iterator[bytes]:
    """Projections with nothing in them are left out, so a new feature changes no old board's state."""
    fixed = {"board": settings.identity(view)._asdict(), "cursor": journal.head(view).cursor}
    projections = {projection.name: projection for projection in rules.projections}
    opening = b"{"
    for name in sorted(fixed | projections):
        key = opening + canonical(name) + b":"
        if name in fixed:
            yield key + canonical(fixed[name])
            opening = b","
            continue
        before = key + b"["
        for row in projections[name].dump(view):
            yield before + canonical(dict(row))
            before = b","
        if before == b",":
            yield b"]"
            opening = b","
    yield b"}"
