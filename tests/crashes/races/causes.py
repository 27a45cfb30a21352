"""Which call is behind each command in the journal, and whether its caller was told the truth."""

from collections import defaultdict
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from tests.crashes.races.history import UNSERVED
from tests.simulation.checks import require
from tests.simulation.model import OUTCOMES


class Rule(StrEnum):
    KEPT = "an acknowledged write is in the journal"
    AS_TOLD = "the journal has what was asked for, and what the reply said"
    REFUSED = "a refused write is not in the journal"
    ONCE = "no request is in the journal twice"
    CAUSED = "every event has a call, a deadline or a keep-alive behind it"
    ORDER = "the journal's order respects real time"
    FRESH = "a read or refusal agrees with the board at some moment of its call"


_FREED = {"paths.released", "paths.handed_over", "paths.left_queue", "task.ready", "task.blocked"}
# The event that is a tool's work, and those that may follow from it.
_WORK = {
    "add_tasks": ({"task.added"}, _FREED),
    "claim_task": ({"task.claimed"}, {"paths.claimed", *_FREED}),
    "release_task": ({*OUTCOMES}, {"task.claimed", "paths.claimed", "task.failed", *_FREED}),
    "edit_task": ({"task.reopened"}, _FREED),
    "claim_paths": ({"paths.claimed"}, _FREED),
    "release_paths": ({"paths.released"}, {"paths.loss_seen", *_FREED}),
    "update_state": ({"entry.written"}, set()),
    "say": ({"mail.sent"}, set()),
    "ack_mail": ({"mail.marked"}, set()),
}
# What the manual says that a refused call leaves.
_LEFT = {"paths.queued": "claim_paths", "task.reported_late": "release_task"}
_INCIDENTAL = {"lease.renewed", "call.refused"}
_DUE = {"task.expired", "paths.released", "paths.left_queue", "lease.extended"}
# These change nothing when they are made again, so they need no key, and may succeed without an event.
_REPEATABLE = ("claim_task", "release_task")
# The shared process may go on with a call whose `tallyboard mcp` has been killed.
_ORPHAN_MS = 120_000


class Command(NamedTuple):
    events: list
    # The calls that may have written it, if it is the work of a request.
    tries: list

    @property
    def reply(self):
        """What the events say that its caller should be told."""
        tool, told = self.tries[0].tool, {"ok": True}
        if tool == "release_paths":
            told["released"] = 0
        for event in self.events:
            data = event.data
            match tool, event.type:
                case "add_tasks", "task.added":
                    told["ids"] = [*told.get("ids", ()), data["id"]]
                case "claim_task", "task.claimed":
                    told["task"] = data | {"expires_in_s": data["ttl_ms"] // 1000}
                case "claim_task", "receipt.issued":
                    told.setdefault("task", data["outcome"])
                case "release_task", "task.deferred":
                    told |= {"state": "blocked", "deferred": True}
                case "release_task", "task.done":
                    told["state"] = "done"
                case "claim_paths", "paths.claimed":
                    told["fence"] = event.seq
                case "claim_paths", "receipt.issued":
                    told.setdefault("fence", data["outcome"])
                case "release_paths", "paths.released":
                    told["released"] += len(data["paths"])
                case "update_state", "entry.written":
                    told["version"] = data["version"]
                case "say", "mail.sent":
                    told["id"] = data["id"]
        return told

    def is_told_in(self, reply):
        told = self.reply
        if task := told.pop("task", None):
            return all(reply["task"][name] == task[name] for name in ("id", "fence", "attempt"))
        return told.items() <= reply.items()


def _was_open(call, event):
    is_orphan = call.reply is None and call.way.startswith("thin")
    # The journal has whole milliseconds.
    return call.began_ms - 1 <= event.at <= call.ended_ms + 1 + _ORPHAN_MS * is_orphan


class Causes:
    def __init__(self, history, events):
        self._history = history
        self._by_mark, self._by_agent = defaultdict(list), defaultdict(list)
        for call in history.calls:
            for mark in (call.mark, call.key_hash):
                self._by_mark[mark].append(call)
            self._by_agent[call.agent].append(call)
        self.commands = [self._explain([*group]) for _, group in groupby(events, lambda event: event.cmd)]
        self._work = defaultdict(list)
        for command in self.commands:
            if command.tries:
                self._work[command.tries[0].mark].append(command)
        for call in history.calls:
            self._judge(call)

    def work_of(self, call):
        """The command that its reply tells of, if any."""
        found = self._work.get(call.mark, ()) if call.outcome == "ok" else ()
        return next((command for command in found if command.is_told_in(call.reply)), None)

    def _is_repeated(self, call):
        return call.tool in _REPEATABLE and "key" not in call.arguments and self._history.may_be_resent(call)

    def _may_have_written(self, call):
        """A claim that is sent again can find its first try's task taken. But `busy` denies any write."""
        return call.outcome in ("ok", "unknown") or (self._is_repeated(call) and call.outcome not in UNSERVED)

    def _explain(self, events):
        own = [event for event in events if event.actor != "board"]
        if not own:
            # The model knows the deadlines.
            require(events[0].type in _DUE, Rule.CAUSED, events)
            return Command(events, [])
        first, types = own[0], {event.type for event in own}
        if types <= _INCIDENTAL:
            is_kept = all(e.data.get("kept") and not e.data.get("confirmed") for e in own)
            calls = self._by_agent[first.actor]
            require(is_kept or any(_was_open(call, first) for call in calls), Rule.CAUSED, events)
            return Command(events, [])
        tries = next((self._by_mark[mark] for mark in _marks(own) if mark in self._by_mark), None)
        require(tries and tries[0].agent == first.actor, Rule.CAUSED, events)
        tool, given = tries[0].tool, tries[0].arguments
        tries = [call for call in tries if _was_open(call, first)]
        require(tries, Rule.ORDER, "no try was open at", events)
        if any(_LEFT.get(name) == tool for name in types):
            require(types <= {*_LEFT, *_INCIDENTAL, *_FREED}, Rule.REFUSED, tries, "left", events)
            return Command(events, [])
        work, more = _WORK[tool]
        require(types <= {"receipt.issued", *work, *more, *_INCIDENTAL}, Rule.CAUSED, tries, "wrote", events)
        require(("receipt.issued" in types) == ("key" in given), Rule.AS_TOLD, tries, "wrote", events)
        for event in (event for event in own if event.type in work):
            written = event.data | (event.text or {}) | {"outcome": OUTCOMES.get(event.type)}
            asked = given["tasks"][0] if tool == "add_tasks" else given
            differ = [name for name in asked.keys() & written.keys() if asked[name] != written[name]]
            require(not differ, Rule.AS_TOLD, differ, "of", tries, "in", event)
        writers = [call for call in tries if self._may_have_written(call)]
        require(writers, Rule.REFUSED, tries, "wrote", events)
        return Command(events, writers)

    def _judge(self, call):
        work = self._work.get(call.mark, ())
        # A claim that is sent again takes another task if the first has expired. The model sees to that.
        if self._is_repeated(call):
            return
        require(len(work) <= 1, Rule.ONCE, call, "wrote", work)
        if call.outcome != "ok" or call.tool not in _WORK:
            return
        # The model says whether these had nothing to write. Paths may have come by another's command.
        may_be_idle = "key" not in call.arguments and (call.tool in _REPEATABLE or "wait_s" in call.arguments)
        require(work or may_be_idle, Rule.KEPT, call)
        require(not work or self.work_of(call), Rule.AS_TOLD, call, "wrote", work)


def _marks(events):
    for event in events:
        yield event.data.get("key_hash")
        yield event.data.get("git", {}).get("branch")
        yield from (event.text or {}).values()
