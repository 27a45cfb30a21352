"""What a run has spent, and whether its caps let another attempt start."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from tallyboard.fleet.config import Config
from tallyboard.projections.spend.budgets import Unit, amount
from tallyboard.projections.spend.events import MICRO
from tallyboard.projections.spend.queries import Total, added

# A command that fails early may well have used nothing.
_SILENT_FAILURES = 3


def _is_known(unit: Unit, total: Total) -> bool:
    return total.has_tokens if unit == "tokens" else total.has_cost and not total.unpriced_tokens


def _why_unknown(unit: Unit, total: Total) -> str:
    if unit == "micro_usd" and total.unpriced_tokens:
        return (
            "some tokens have no known price. `tallyboard spend` names the model: give its price with "
            "`tallyboard config quotas.prices`, or limit tokens"
        )
    return (
        f"the command reported no {'tokens' if total.has_cost else 'usage'}. "
        "Have its client print JSON, as --with does, or have it call report_usage. If it uses no model, "
        """it says so with `tallyboard call report_usage '{"models":[{}]}'`"""
    )


@dataclass
class _Cap:
    option: str
    unit: Unit
    limit: int
    # What the attempts that ended count as; and the number and sum of those whose use is known.
    charged: int = 0
    measured: int = 0
    measured_sum: int = 0

    @property
    def mean(self) -> int:
        return self.measured_sum // (self.measured or 1)

    def of(self, total: Total) -> int:
        return total.tokens if self.unit == "tokens" else total.micro_usd

    def charge(self, total: Total) -> None:
        """An attempt whose use is not known counts as an average one."""
        if _is_known(self.unit, total):
            self.measured += 1
            self.measured_sum += self.of(total)
            self.charged += self.of(total)
        else:
            self.charged += max(self.mean, self.of(total))


class Spending:
    def __init__(self, config: Config) -> None:
        # Of the attempts that have ended.
        self.total = Total()
        self._caps = []
        if config.max_cost is not None:
            self._caps.append(_Cap("--max-cost", "micro_usd", round(config.max_cost * MICRO)))
        if config.max_tokens is not None:
            self._caps.append(_Cap("--max-tokens", "tokens", config.max_tokens))
        # By slot, from before its claim.
        self._running: dict[str, Total] = {}
        # The commands that no cap could measure, and those in a row that no budget could.
        self._silent = self._unbudgeted = 0
        # What the caps and budgets have missed, as sentences.
        self.missed: dict[str, None] = {}
        self._changed = asyncio.Event()

    @property
    def units(self) -> list[Unit]:
        """What its caps count."""
        return [cap.unit for cap in self._caps]

    @property
    def reached(self) -> str | None:
        """Says which cap the run has reached, if any."""
        for cap in self._caps:
            if cap.charged + sum(map(cap.of, self._running.values())) >= cap.limit:
                return f"The run reached its {cap.option} of {amount(cap.unit, cap.limit)}."
        return None

    async def admit(self, slot: str) -> bool:
        """Waits until there is room for the slot's next attempt. False if there will be none."""
        while not (self.reached or self._has_room()):
            self._changed.clear()
            await self._changed.wait()
        if self.reached:
            return False
        self._running[slot] = Total()
        return True

    def _has_room(self) -> bool:
        running = self._running.values()
        if self._caps and not any(cap.measured for cap in self._caps):
            # Nothing says yet what an attempt costs, so only those that can be watched run side by side.
            return all(any(cap.of(total) for cap in self._caps) for total in running)
        return all(
            cap.charged + sum(max(cap.mean, cap.of(total)) for total in running) < cap.limit
            for cap in self._caps
        )

    def update(self, slot: str, so_far: Total) -> None:
        self._running[slot] = so_far
        self._changed.set()

    def leave(self, slot: str) -> None:
        del self._running[slot]
        self._changed.set()

    def count(
        self, slot: str, total: Total, has_succeeded: bool, budgeted: Sequence[Unit] = ()
    ) -> str | None:
        """Counts a command that has ended. Gives the reason if it gets round every cap, or every budget."""
        self.update(slot, Total())
        self.total = added((self.total, total if total.reports else Total(partials=1)))
        for cap in self._caps:
            cap.charge(total)
        if void := self._voids_caps(total, has_succeeded) or self._voids_budgets(
            total, has_succeeded, budgeted
        ):
            return void
        for unit in (*budgeted, *self.units):
            if not _is_known(unit, total):
                self.missed[
                    f"A limit on spend misses some of this run, since {_why_unknown(unit, total)}."
                ] = None
        return None

    def _voids_caps(self, total: Total, has_succeeded: bool) -> str | None:
        if not self._caps or any(_is_known(cap.unit, total) for cap in self._caps):
            return None
        self._silent += 1
        is_hopeless = has_succeeded or self._silent >= _SILENT_FAILURES
        if total.unpriced_tokens or (is_hopeless and not any(cap.mean for cap in self._caps)):
            cap = self._caps[0]
            return f"{cap.option} cannot be kept, since {_why_unknown(cap.unit, total)}."
        return None

    def _voids_budgets(self, total: Total, has_succeeded: bool, budgeted: Sequence[Unit]) -> str | None:
        """The board counts no average for silence. It tells the person itself of a model with no price."""
        if not budgeted or total.unpriced_tokens or any(_is_known(unit, total) for unit in budgeted):
            self._unbudgeted = 0
            return None
        self._unbudgeted += 1
        if has_succeeded or self._unbudgeted >= _SILENT_FAILURES:
            return f"The board's budget cannot be kept, since {_why_unknown(budgeted[0], total)}."
        return None
