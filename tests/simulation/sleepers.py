"""Real waiting calls and watchers, and what the model says must have woken them."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from tallyboard.board.dispatch.watching import follow
from tallyboard.board.operations.journal import Filter
from tests.simulation.model import FINISHED
from tests.simulation.moves import AGENTS

# From the reference's table of event types.
QUIET = {
    *("task.turn_taken", "task.turn_skipped", "task.gate_checks_queued", "task.checks_queued"),
    "task.import_agreed",
    *("agent.joined", "call.refused", "clock.set_back", "entry.handed_over", "entry.spared", "lease.renewed"),
    *("mail.marked", "paths.loss_seen", "paths.queued", "quota.spent", "receipt.issued", "task.delay_passed"),
    *("task.linked", "task.reported_late", "trust.scored", "trust.told", "lease.extended"),
    *("task.import_held", "task.import_ended", "task.import_released", "task.import_marked_done"),
    *("agent.usage_reported", "trust.deferred", "task.branch_started", "task.commit_pinned"),
}


def news(model, viewer, after):
    """The positions of the events that wake this viewer."""
    return [
        event.seq
        for event in model.events[after:]
        if event.type not in QUIET and event.actor != viewer.name and viewer.sees_event(event)
    ]


async def until(condition, timeout_s):
    """The limit only ends a run that has failed."""
    give_up_at = time.monotonic() + timeout_s
    while not (holds := condition()) and time.monotonic() < give_up_at:
        await asyncio.sleep(0.0005)
    return holds


async def abandon(future):
    future.cancel()
    with suppress(asyncio.CancelledError):
        await future


@dataclass
class Sleeper:
    call: Any
    token: str | None
    process: Any
    future: asyncio.Future
    after: int
    last_step: int

    def reason_to_wake(self, model, viewer):
        """Something true if the manual leaves no doubt that the call should have ended."""
        given = self.call.arguments
        if self.call.tool == "claim_paths":
            is_free = model.queue == {viewer.name} and not model.in_the_way(
                viewer.name, given["paths"], given.get("shared", False)
            )
            return is_free or viewer.name not in model.queue
        if not viewer.rights:
            return None
        match given.get("until", ["task"])[0]:
            case "mail":
                return model.unread(viewer.name)
            case "change":
                return news(model, viewer, self.after)
            case "finished":
                return all(model.state(model.tasks[name]) in FINISHED for name in given["ids"])
            case "review":
                waiting = (task for task in model.tasks.values() if task.phase == "review")
                is_on = model.settings.get("policy.review", True)
                # Work done under the same token is the caller's own, whatever the name.
                others = (one for one in waiting if one.grant is None or one.grant != AGENTS.get(viewer.name))
                return is_on and [
                    one for one in others if one.holder != viewer.name and viewer.sees(one.topic)
                ]
        # Neither midnight nor a report wakes anybody.
        if model.queue or model.has_quotas() or model.spend.is_limited():
            return None
        offer = model.on_offer(viewer, given.get("topic"), given.get("labels", ()))
        return [task for task in offer if given.get("id", task.id) == task.id]


@dataclass
class Watcher:
    viewer: Any
    after: int
    last_step: int
    received: list = field(default_factory=list)
    checked: int = 0
    future: asyncio.Future | None = None

    def start(self, process, session):
        async def listen():
            wanted = Filter.parse({"agent": self.viewer.name, "after": str(self.after)})
            async with aclosing(follow(process.kernel, session, wanted, waking=True)) as events:
                async for event in events:
                    self.received.append(event)

        self.future = asyncio.ensure_future(listen())
