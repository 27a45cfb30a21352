"""What a family of benchmarks offers, and what it gives back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Invalid(Exception):
    """The work was not done as described, so its speed means nothing."""


class Result(NamedTuple):
    """Rates are per second, one for each round."""

    work: str
    rates: Sequence[float]
    against: str
    baseline: Sequence[float]
    reach: float
    notes: Sequence[str] = ()
    # A condition of the reach, other than the ratio, that did not hold.
    fault: str | None = None

    @property
    def ratios(self) -> list[float]:
        """Round by round, since the two halves of a round met much the same machine."""
        return [rate / base for rate, base in zip(self.rates, self.baseline, strict=True)]

    @property
    def verdict(self) -> str:
        return self.fault or ("met" if median(self.ratios) >= self.reach else "short")


# Takes an empty folder and the number of rounds.
Row = Callable[[Path, int], list[Result]]


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Invalid(what)
