"""What was spent: in all, or by task, attempt, agent, model, topic or day."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from tallyboard.kernel import ALL_TOPICS, Topics, View, scalar
from tallyboard.projections.spend.events import UNKNOWN_MODEL, dollars

DAY_MS = 86_400_000

By = Literal["task", "agent", "model", "topic"]


def day_of(wall_ms: int) -> int:
    """Days are those of UTC, counted from 1970."""
    return wall_ms // DAY_MS


class Total(NamedTuple):
    """Tokens and cost. `micro_usd` is the part of the cost that is known."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    micro_usd: int = 0
    # The tokens whose cost is not in `micro_usd`.
    unpriced_tokens: int = 0
    # How many of the reports were priced by the board, and how many leave some usage out.
    estimates: int = 0
    partials: int = 0
    reports: int = 0

    def with_unknown(self, attempts: int) -> "Total":
        """Attempts that reported nothing make it a floor, or unknown."""
        return self._replace(partials=self.partials + attempts)

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    @property
    def is_complete(self) -> bool:
        return bool(self.reports) and not (self.unpriced_tokens or self.partials)

    @property
    def has_cost(self) -> bool:
        return bool(self.micro_usd) or self.is_complete

    @property
    def has_tokens(self) -> bool:
        return bool(self.tokens or (self.reports and not (self.partials or self.micro_usd)))

    @property
    def cost_text(self) -> str:
        """Such as "$1.20", "at least $1.20 (estimate)" or "unknown"."""
        if not self.has_cost:
            return "unknown"
        floor, basis = "" if self.is_complete else "at least ", " (estimate)" if self.estimates else ""
        return f"{floor}{dollars(self.micro_usd)}{basis}"

    @property
    def tokens_text(self) -> str:
        return f"{'at least ' if self.partials else ''}{self.tokens:,}" if self.has_tokens else "unknown"


def added(totals: Iterable[Total]) -> Total:
    return Total(*map(sum, zip(*totals, strict=True)))


def topics_sql(topics: Topics) -> tuple[str, tuple[Any, ...]]:
    """Usage outside any task has the topic "", which `*` would match."""
    where, params = topics.sql()
    return where if topics.is_all else f"{where} AND topic <> ''", params


class Filter(NamedTuple):
    """The reports after position `after` and up to `last`. Those of no task count only under all topics."""

    topics: Topics = ALL_TOPICS
    after: int = 0
    last: int | None = None
    task: str | None = None
    agent: str | None = None

    def sql(self, position: str = "seq") -> tuple[str, tuple[Any, ...]]:
        where, params = topics_sql(self.topics)
        for condition, value in (
            (f"{position} > ?", self.after or None),
            (f"{position} <= ?", self.last),
            ("task = ?", self.task),
            ("agent = ?", self.agent),
        ):
            if value is not None:
                where, params = f"{where} AND {condition}", (*params, value)
        return where, params


_SUMS = """sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens),
    sum(micro_usd), sum(unpriced_tokens), sum(estimated), sum(is_partial), count(*)"""


def _grouped(view: View, columns: str, where: str, *params: Any) -> list[tuple[Any, Total]]:
    sql = f"SELECT {columns}, {_SUMS} FROM agent_usage WHERE {where} GROUP BY {columns} ORDER BY {columns}"
    width = len(Total._fields)
    return [(row[:-width], Total(*map(int, row[-width:]))) for row in view.all(sql, *params)]


def total(view: View, chosen: Filter) -> Total:
    where, params = chosen.sql()
    return added(one for _, one in _grouped(view, "topic", where, *params))


def by(view: View, name: By, chosen: Filter) -> dict[str, Total]:
    """Dearest first. The task and topic "" stand for usage outside any task."""
    where, params = chosen.sql()
    found: dict[str, Total] = {}
    for (key,), one in _grouped(view, name, where, *params):
        if name == "model" and not key and not one.partials:
            continue
        shown = key or UNKNOWN_MODEL if name == "model" else key
        found[shown] = added((one, found.get(shown, Total())))
    return dict(sorted(found.items(), key=lambda item: (-item[1].micro_usd, -item[1].tokens)))


def by_day(view: View, chosen: Filter) -> dict[int, Total]:
    """Latest first."""
    where, params = chosen.sql()
    return {day: one for (day,), one in reversed(_grouped(view, "day_number", where, *params))}


def of_task(view: View, task_id: str) -> list[tuple[int, str, str, Total]]:
    """For each fence, agent and model. The fence is 0 outside any attempt."""
    return [
        (fence, agent, model or UNKNOWN_MODEL, one)
        for (fence, agent, model), one in _grouped(view, "fence, agent, model", "task = ?", task_id)
        if model or one.partials
    ]


def of_source(view: View, source: str) -> dict[str, Total]:
    """By model."""
    return {model: one for (model,), one in _grouped(view, "model", "source = ?", source)}


_WITHOUT_USAGE = """FROM task_attempts a JOIN tasks ON tasks.id = a.task
    WHERE coalesce(a.outcome, '') <> 'lapsed'
    AND NOT EXISTS (SELECT 1 FROM agent_usage u WHERE u.task = a.task AND u.fence = a.fence)"""


def attempts_without_usage(view: View, chosen: Filter) -> int:
    """Of the attempts that began within the filter. No total includes them."""
    where, params = chosen.sql("a.fence")
    return int(scalar(view, f"SELECT count(*) {_WITHOUT_USAGE} AND {where}", *params))


def without_usage(view: View, chosen: Filter) -> list[tuple[int, str, str]]:
    """The same attempts: the position at which each began, its agent and its task."""
    where, params = chosen.sql("a.fence")
    return [*view.all(f"SELECT a.fence, a.agent, a.task {_WITHOUT_USAGE} AND {where}", *params)]


def by_with_unknown(
    view: View, name: By, chosen: Filter, silent: list[tuple[int, str, str]]
) -> dict[str, Total]:
    """`by` agent, model or task, which owns up to the attempts of `without_usage`."""
    found = by(view, name, chosen)
    keys = Counter({"agent": agent, "task": task}.get(name, UNKNOWN_MODEL) for _, agent, task in silent)
    return found | {key: found.get(key, Total()).with_unknown(count) for key, count in keys.items()}


def first_seq(view: View, topics: Topics) -> int | None:
    where, params = topics_sql(topics)
    row = view.one(f"SELECT seq FROM agent_usage WHERE {where} ORDER BY seq LIMIT 1", *params)
    return row[0] if row else None
