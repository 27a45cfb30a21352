"""What a worker's function is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import PurePath
from typing import Any, get_args

from tallyboard.board.operations.tasks.replies import ClaimTaskReply
from tallyboard.kernel import Refusal
from tallyboard.policies.tasks.releasing import Outcome


@dataclass(frozen=True)
class Result:
    """How a task ended, where a digest alone will not do. The fields are those of `release_task`."""

    digest: str
    _: KW_ONLY
    outcome: Outcome = "done"
    body: str | Mapping[str, Any] | Sequence[Any] | None = None
    results: Sequence[str | PurePath] = ()
    delay_s: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.digest, str) or not self.digest.strip():
            raise ValueError("The digest must be text that says what came of the task.")
        if self.outcome not in get_args(Outcome):
            raise ValueError(f"The outcome must be one of {get_args(Outcome)}, not {self.outcome!r}.")


class Claim:
    """A task that a worker holds. `handover` is the whole reply of `claim_task`."""

    def __init__(self, handover: ClaimTaskReply, agent: str) -> None:
        task = handover["task"]
        self.id: str = task["id"]
        self.title: str = task["title"]
        self.body: str = task.get("body", "")
        self.attempt: int = task["attempt"]
        self.fence: int = task["fence"]
        self.agent: str = agent
        self.handover: ClaimTaskReply = handover
        self._lost: str | None = None
        self._on_loss: Callable[[], object] | None = None

    def __repr__(self) -> str:
        return f"<Claim {self.id} {self.title!r}>"

    @property
    def lost(self) -> str | None:
        """Why the worker no longer holds the task, or None while it does."""
        return self._lost

    def check(self) -> None:
        """Raises `Refusal` if the claim is lost. The worker then goes on with the next task."""
        if self._lost is not None:
            raise Refusal("stale_claim", self._lost)

    def _lose(self, why: str) -> None:
        self._lost = why
        if (tell := self._on_loss) is not None:
            tell()
