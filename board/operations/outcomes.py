"""The parts of `report` that a person reads first: what landed, what failed and why, and what it cost."""

from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from tallyboard.board.history.report import Tally
from tallyboard.board.operations.needs.query import one_line
from tallyboard.board.operations.spend.replies import FIGURE_COLUMNS, Figures, SpendRow, figures
from tallyboard.board.render.reply import Pager, compact, maybe
from tallyboard.kernel import Event, View, event_text, read_event
from tallyboard.projections import reviews
from tallyboard.projections.landing import events as landing
from tallyboard.projections.landing import queries as landings
from tallyboard.projections.spend import queries as spend
from tallyboard.projections.spend.queries import Filter
from tallyboard.projections.tasks import events
from tallyboard.projections.tasks import queries as tasks

# Of each list. Every page reads the journal again.
MOST_ROWS = 200

_FINISHED_COLUMNS = ("id", "state", "agent", "commit", "files", "setbacks", "title", *FIGURE_COLUMNS)
_FAILED_COLUMNS = ("id", "state", "setbacks", "title", "why", *FIGURE_COLUMNS)


class OutcomeRow(Figures, total=False):
    """The figures are of all the task's attempts, also those before the period."""

    id: str
    state: events.State
    title: str
    agent: str
    # Where it has landed.
    target: str
    commit: str
    files: int
    setbacks: int
    why: str


class Summary(TypedDict):
    """Counts of tasks, and the period's spend."""

    done: int
    landed: int
    failed: int
    # The others that had setbacks and are not done.
    set_back: int
    spend: NotRequired[Figures]
    attempts_without_usage: NotRequired[int]
    # All that was spent, shared among the tasks that landed, or if none did among those that are done.
    cost_each: NotRequired[str]
    cost_each_usd: NotRequired[float]


class Outcomes:
    def __init__(self, view: View, tally: Tally, period: Filter) -> None:
        self._view, self._tally, self._period = view, tally, period
        # Work that was refuted after it landed is still on the target.
        self._finished = [*dict.fromkeys([*reversed(tally.landed), *reversed(tally.done_by)])]
        undone = [name for name in reversed(tally.setbacks) if name not in tally.done_by]
        has_failed = {name: tally.states.get(name) == "failed" for name in undone}
        self._failed = [name for name in undone if has_failed[name]]
        self._set_back = [name for name in undone if not has_failed[name]]
        self._total, self._silent = spend.total(view, period), spend.without_usage(view, period)

    def summary(self) -> Summary:
        tally, total = self._tally, self._total.with_unknown(len(self._silent))
        summary = Summary(
            done=len(tally.done_by),
            landed=len(tally.landed),
            failed=len(self._failed),
            set_back=len(self._set_back),
        )
        if total.reports:
            summary["spend"] = figures(total)
        if missing := len(self._silent):
            summary["attempts_without_usage"] = missing
        if total.has_cost and (count := summary["landed"] or summary["done"]):
            share = total._replace(micro_usd=round(total.micro_usd / count))
            summary["cost_each"] = share.cost_text
            summary["cost_each_usd"] = share.micro_usd / 1e6
        return summary

    def add_rows(self, pager: Pager) -> None:
        pager.rows("finished", _FINISHED_COLUMNS, self._finished[:MOST_ROWS], self._finished_row)
        pager.rows("failed", _FAILED_COLUMNS, self._failed[:MOST_ROWS], self._failed_row)
        pager.rows("set_back", _FAILED_COLUMNS, self._set_back[:MOST_ROWS], self._failed_row)
        for by in ("task", "agent", "model") if self._total.reports else ():
            totals = [*spend.by_with_unknown(self._view, by, self._period, self._silent).items()][:MOST_ROWS]
            rows = [cast(SpendRow, {**({by: key} if key else {}), **figures(one)}) for key, one in totals]
            pager.rows(f"spend_by_{by}", (by, *FIGURE_COLUMNS), rows, lambda row: row)

    def _row(self, task_id: str) -> OutcomeRow:
        task, whole = tasks.get(self._view, task_id), Filter(task=task_id, last=self._period.last)
        total = spend.total(self._view, whole)
        if total.reports:
            total = total.with_unknown(spend.attempts_without_usage(self._view, whole))
        row = cast(OutcomeRow, figures(total))
        row["id"], row["state"] = task.id, self._tally.states.get(task.id, task.state)
        row["title"] = tasks.title(self._view, task)
        if setbacks := self._tally.setbacks.get(task_id):
            row["setbacks"] = len(setbacks)
        return row

    def _finished_row(self, task_id: str) -> OutcomeRow:
        row = self._row(task_id)
        row["agent"] = maybe(self._tally.done_by.get(task_id))
        if landed := self._tally.landed.get(task_id):
            row["target"], row["files"] = landed.data["target"], landed.data["file_count"]
            row["commit"] = landed.data["merge_commit"][: landing.COMMIT_CHARS]
        return compact(row)

    def _failed_row(self, task_id: str) -> OutcomeRow:
        row = self._row(task_id)
        row["why"] = one_line(self._why(self._tally.setbacks[task_id][-1]))
        return row

    def _why(self, event: Event[Any]) -> str:
        if event.type == landing.FAILED.name:
            checks = landings.checks(read_event(self._view, event.seq) or event)
            command = next((f": {check.command}" for check in checks if check.result == "failed"), "")
            return landing.explain(event.data) + command
        if event.type == reviews.REVIEWED.name:
            return f"{event.actor} rejected it: {event_text(self._view, event.seq, 'reason') or 'no reason'}"
        if event.type == events.EXPIRED.name:
            return f"the claim of {event.data['holder']} ran out"
        return event_text(self._view, event.seq, "digest") or f"{event.actor} gave no reason"
