"""Checks a history for linearizability, with the journal as the proposed order of its writes.

The simulation's model follows the journal. Each call takes the first place between two commands at which its
reply is right, once all calls that ended before it began have theirs. That leaves later calls the most room,
so no other place needs to be tried.
"""

from collections import deque

from tests.crashes.races.causes import Causes, Rule
from tests.crashes.races.history import UNSERVED
from tests.crashes.races.replies import Replies
from tests.simulation.checks import Check, Violation, require
from tests.simulation.model import RIGHTS, Model, Viewer


def check(history, events):
    """Raises a Violation."""
    causes = Causes(history, events[history.start :])
    order = _Order(history, causes, events[0].at)
    for event in events[: history.start]:
        order.follow(event)
    for command in causes.commands:
        order.place_calls(before_ms=command.events[0].at - 1)
        order.place_command(command)
    order.place_calls(before_ms=float("inf"))


def _viewer(call):
    return Viewer(call.agent, RIGHTS["planner"], ("**",))


class _Order:
    def __init__(self, history, causes, wall_ms):
        self._causes, self._model = causes, Model(wall_ms)
        self._replies = Replies(self._model)
        told = [call for call in history.calls if call.outcome not in ("unknown", *UNSERVED)]
        self._to_begin = deque(sorted(told, key=lambda call: call.began_ms))
        self._to_end = deque(sorted(told, key=lambda call: call.ended_ms))
        # The calls that may be placed now, each with why it could not be at each position so far.
        self._open = {}
        self._placed, self._used_keys = set(), set()
        self._queue_ends_ms = {}

    @property
    def _horizon_ms(self):
        """When the first call that has no place yet ended."""
        while self._to_end and self._to_end[0] in self._placed:
            self._to_end.popleft()
        return self._to_end[0].ended_ms if self._to_end else float("inf")

    def place_calls(self, before_ms):
        """Those that ended before that time can have no later place."""
        trying = [*self._open]
        while True:
            for call in trying:
                try:
                    self._judge(call)
                except Violation as objection:
                    self._open.setdefault(call, {}).setdefault(str(objection)[:400], len(self._model.events))
                else:
                    self._open.pop(call, None)
                    self._placed.add(call)
            trying = []
            while self._to_begin and self._to_begin[0].began_ms <= self._horizon_ms:
                trying.append(self._to_begin.popleft())
            if not trying:
                break
        if self._horizon_ms < before_ms:
            self._fail(self._to_end[0])

    def _fail(self, call):
        rule = Rule.ORDER if self._causes.work_of(call) else Rule.FRESH
        objections = (f"\n  from event {seq}: {why}" for why, seq in self._open.get(call, {}).items())
        require(False, rule, call, "has no place up to event", len(self._model.events), *objections)

    def _judge(self, call):
        model = self._model
        if work := self._causes.work_of(call):
            require(work.events[-1].seq <= len(model.events), Rule.ORDER, "its write is still to come")
        else:
            require(call.mark not in self._used_keys, Check.RETRY, "its key has an outcome")
            began_ms = call.began_ms - 1 - (model.wall_ms - model.now_ms)
            run_out = [fence for fence, lease in model.leases.items() if lease.deadline_ms < began_ms]
            require(not run_out, Check.TIME, "the claims", run_out, "had run out before it began")
            self._replies.judge_unwritten(_viewer(call), call)
        if call.tool in ("claim_task", "release_task") and call.outcome == "ok" and "task" in call.reply:
            self._replies.judge_claim(_viewer(call), call.reply)

    def place_command(self, command):
        model, first = self._model, command.events[0]
        model.move_clock(first.board_ms - model.now_ms)
        if command.tries:
            call = command.tries[0]
            if all(one.began_ms > self._horizon_ms for one in command.tries):
                self._fail(self._to_end[0])
            require(not model.overdue(), Check.TIME, model.overdue(), "had run out at", command)
            try:
                self._replies.judge_write(self._replies.foresee(_viewer(call), call), command.reply)
            except Violation as objection:
                objection.add_note(str(command))
                raise
            if "key" in call.arguments:
                self._used_keys.add(call.mark)
        elif first.type == "paths.left_queue" and first.actor == "board":
            require(
                self._queue_ends_ms[first.data["agent"]] <= model.now_ms, Rule.CAUSED, "too early:", first
            )
        for event in command.events:
            self.follow(event)

    def follow(self, event):
        model = self._model
        model.move_clock(event.board_ms - model.now_ms)
        if event.type == "lease.extended":
            model.extend(event.data["by_ms"])
        elif event.type == "entry.written":
            self._replies.bodies[event.seq] = event.text["body"]
        elif event.type == "paths.queued":
            self._queue_ends_ms[event.actor] = event.data["deadline_ms"]
        model.follow(event)
