"""What the policies that answer `review` have in common."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tallyboard.kernel import Context, Decision, ExtensionPoint, Refusal
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust.events import Vote


class Opinion(NamedTuple):
    vote: Vote
    reason: str | None = None
    evidence: Sequence[str] = ()

    @property
    def text(self) -> dict[str, object]:
        return {
            name: value
            for name, value in (("reason", self.reason), ("evidence", list(self.evidence)))
            if value
        }


# Each decides an opinion, and may return a note on why it changed nothing.
ENTRY_JUDGES = ExtensionPoint[Callable[[Context, Version, Opinion], Decision[str | None]]](
    "reviews of entries"
)
TASK_JUDGES = ExtensionPoint[Callable[[Context, Task, Opinion], Decision[str | None]]]("reviews of tasks")


def switched_off(policy: str) -> Refusal:
    return Refusal(
        "invalid",
        f"The policy {policy} is switched off. The operator has `tallyboard policy enable`.",
    )
