"""The model's schedules. Its only cron expression is for every fifth minute, which needs no calendar."""

from dataclasses import dataclass

from tests.simulation.checks import Check, require

CRON = "*/5 * * * *"
_CRON_MS = 300_000


@dataclass
class Schedule:
    seq: int
    topic: str
    every_ms: int | None
    next_ms: int
    next_at: int = 0
    last: str | None = None


class Schedules:
    def __init__(self, model):
        self._model = model
        self.live = {}

    def overdue(self):
        return [name for name, one in self.live.items() if one.next_ms <= self._model.now_ms]

    def follow(self, event):
        model, name = self._model, event.data.get("schedule")
        if event.type == "task.schedule_added":
            self._add(name, event)
        elif event.type == "task.schedule_removed":
            is_erased = self.live.pop(name).seq in model.erased
            require(event.actor != "board" or is_erased, Check.TURNS, "ended for no reason:", event)
        elif event.type in ("task.turn_taken", "task.turn_skipped"):
            one = self.live[name]
            require(name in self.overdue(), Check.TURNS, one, "is not due at", event)
            is_early = one.every_ms is None and model.wall_ms < one.next_at
            is_busy = one.last and model.state(model.tasks[one.last]) not in ("done", "failed", "cancelled")
            is_skipped = event.type == "task.turn_skipped"
            require(is_skipped == bool(is_early or is_busy), Check.TURNS, one, "had", event)
            one.last = event.data.get("id", one.last)
            self._move_on(one, event)

    def _add(self, name, event):
        was, every_ms = self.live.get(name), event.data["timing"].get("every_ms")
        require(bool(was) == event.data.get("replaces", False), Check.RETRY, was, "was there at", event)
        one = Schedule(event.seq, event.topic, every_ms, self._model.now_ms, last=was and was.last)
        self.live[name] = one
        if was and was.every_ms == every_ms:
            one.next_ms, one.next_at = was.next_ms, was.next_at
            require(event.data["next_ms"] == one.next_ms, Check.TURNS, was, "lost its turn to", event)
        else:
            self._move_on(one, event)

    def _move_on(self, one, event):
        model = self._model
        if one.every_ms is None:
            one.next_ms = model.now_ms + _CRON_MS - model.wall_ms % _CRON_MS
        while one.next_ms <= model.now_ms:
            one.next_ms += one.every_ms
        one.next_at = model.wall_ms + one.next_ms - model.now_ms
        require(event.data["next_ms"] == one.next_ms, Check.TURNS, one, "is not as in", event)
