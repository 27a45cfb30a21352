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


class Figure(NamedTuple):
    """A cost, so less is better. It may have a limit, on itself or on its ratio to the baseline."""

    work: str
    value: float
    unit: str
    against: str = ""
    baseline: float | None = None
    most_ratio: float | None = None
    most: float | None = None
    notes: Sequence[str] = ()
    # A condition of the reach, other than the limit, that did not hold.
    fault: str | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.baseline is None else self.value / self.baseline

    @property
    def verdict(self) -> str:
        pairs = ((self.value, self.most), (self.ratio, self.most_ratio))
        within = [found <= limit for found, limit in pairs if found is not None and limit is not None]
        return self.fault or ("" if not within else "met" if all(within) else "short")


# Takes an empty folder and the number of rounds.
Row = Callable[[Path, int], Sequence[Result | Figure]]


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Invalid(what)
