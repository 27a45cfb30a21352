"""Fitting the brief: every section keeps its place, and all give up rows and length together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tallyboard.board.render import budget, tokens
from tallyboard.board.render.reply import Pager, Reply

# For each level of detail: how many rows a section shows beyond its least, and the longest cell.
_LEVELS = (
    (0, 40),
    (0, 60),
    (0, 80),
    (0, 110),
    (1, 110),
    (2, 110),
    (2, 160),
    (4, 160),
    (4, 240),
    (7, 240),
    (7, 500),
    (20, 500),
    (20, 2000),
)
# A text is shown whole only if that leaves the rest at least this level.
_LEVEL_BESIDE_TEXT = 1


@dataclass(frozen=True)
class Section:
    """A table of the brief. Lower `order` comes first, and is the last to be cut.

    `total` counts all that the rows are the first of. `prose` names the columns that may be shortened.
    `text` follows the table if there is room for all of it, under the name `text_key`.
    """

    key: str
    order: int
    columns: Sequence[str]
    rows: Sequence[Mapping[str, Any]]
    total: int = 0
    least: int = 3
    prose: Sequence[str] = ()
    text_key: str = ""
    text: str | None = None


def fit(reply: Reply[Any], sections: Sequence[Section], budget_tokens: int, page: str | None) -> None:
    """If even the least does not fit, the reply is cut and paged like any other."""
    sections = sorted((section for section in sections if section.rows), key=lambda section: section.order)

    def fits(level: int, chosen: Sequence[Section]) -> bool:
        return tokens.fits(budget.whole(_at(level, reply, chosen, budget_tokens, None)).text(), budget_tokens)

    if not fits(_LEVEL_BESIDE_TEXT, sections):
        sections = [replace(section, text=section.text and "") for section in sections]
    level = (
        0 if page else budget.largest(0, len(_LEVELS) - 1, len(_LEVELS), lambda level: fits(level, sections))
    )
    fitted = _at(level, reply, sections, budget_tokens, page)
    reply.head, reply.parts = fitted.head, fitted.parts


def _at(level: int, reply: Reply, sections: Sequence[Section], budget_tokens: int, page: str | None) -> Reply:
    more_rows, chars = _LEVELS[level]
    pager, not_shown = Pager(page, budget_tokens), {}
    for section in sections:
        rows = [_clipped(row, section.prose, chars) for row in section.rows[: section.least + more_rows]]
        pager.rows(section.key, section.columns, rows, dict)
        pager.text(section.text_key, section.text)
        if (rest := max(section.total, len(section.rows)) - len(rows)) > 0:
            not_shown[section.key] = rest
        if section.text == "":
            not_shown[section.text_key] = 1
    return pager.reply(reply.head | ({"not_shown": not_shown} if not_shown else {}))


def _clipped(row: Mapping[str, Any], prose: Sequence[str], chars: int) -> dict[str, Any]:
    return {
        name: value[:chars].rstrip() + "…" if name in prose and len(value) > chars else value
        for name, value in row.items()
    }
