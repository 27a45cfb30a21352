"""What needs the person, as `status` and `report` print it."""

from collections.abc import Mapping, Sequence
from typing import Any

from tallyboard.transports.cli import output


def show(needs: Sequence[Mapping[str, Any]], partial: Sequence[str], most: int | None = None) -> None:
    for need in needs[:most]:
        output.line(f"  {need['kind']} {need['id']}: {need['text']}")
        output.line(f"    {need['command']}")
    if rest := len(needs[most:] if most else ()):
        output.line(f"  And {rest} more, which `tallyboard report` lists.")
    elif partial:
        output.line(f"  And older ones of these kinds: {', '.join(partial)}.")
