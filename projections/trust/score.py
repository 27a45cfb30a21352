"""From evidence to a score and a status, in whole numbers.

The score is a Beta mean of weighted evidence, scaled into the range that votes can reach.
It sums the evidence up; it is not a probability.
"""

from typing import Literal, NamedTuple

Status = Literal[
    "unverified", "verified", "contested", "doubtful", "refuted", "superseded", "stale", "archived"
]

# On each side, before there is any evidence: two ordinary votes.
PRIOR = 20
VOTES_LOW, VOTES_HIGH = 20, 80
VERIFIED, REFUTED = 95, 5
CONTESTED_SOURCE, REFUTED_SOURCE = 10, 30
# A contest does not pass a version that has this many doubts, until half of them are lifted. More would
# change no status, and with every entry of a chain contested there would be one for each pair of entries.
MOST_DOUBTS = 20


class TrackRecord(NamedTuple):
    """An agent's settled outcomes."""

    right: int = 0
    wrong: int = 0

    @property
    def score(self) -> int:
        return 100 * (self.right + 1) // (self.right + self.wrong + 2)

    @property
    def vote_weight(self) -> int:
        """10 with no record, and from 1 to 19 with one."""
        return max(1, self.score // 5)

    @property
    def as_author(self) -> int:
        """Evidence for what the agent writes, or against it if negative."""
        return (self.score - 50) * 2 // 5

    def __str__(self) -> str:
        return f"{self.right}/{self.right + self.wrong}"


class Standing(NamedTuple):
    support: int = 0
    opposition: int = 0
    verdict: str | None = None
    verdict_by: str | None = None
    verdict_seq: int = 0
    superseded: int = 0
    stale: int = 0
    archived: int = 0

    @property
    def is_disputed(self) -> bool:
        return self.verdict == "refuted" or (self.verdict is None and self.opposition > 0)

    @property
    def is_hidden(self) -> bool:
        return bool(self.verdict == "refuted" or self.superseded or self.archived)


class Doubt(NamedTuple):
    """A disputed version that another is derived from."""

    uri: str
    version: int
    seq: int
    # Of the verdict that refuted it, if one did.
    refuted_seq: int | None

    @property
    def weight(self) -> int:
        return CONTESTED_SOURCE if self.refuted_seq is None else REFUTED_SOURCE


def assess(standing: Standing, doubts: list[Doubt], author: TrackRecord) -> tuple[int, Status]:
    # Votes cannot unsettle a verdict, not even through a source. A later verdict on a source can.
    verified = standing.verdict == "verified" and all(
        (d.refuted_seq or 0) < standing.verdict_seq for d in doubts
    )
    if standing.verdict == "refuted":
        return REFUTED, "refuted"
    support = PRIOR + standing.support + max(0, author.as_author)
    against = PRIOR + standing.opposition + max(0, -author.as_author) + sum(doubt.weight for doubt in doubts)
    score = VERIFIED if verified else VOTES_LOW + (VOTES_HIGH - VOTES_LOW) * support // (support + against)
    # A dispute is never hidden behind another status.
    statuses: tuple[tuple[object, Status], ...] = (
        (standing.is_disputed, "contested"),
        (doubts and not verified, "doubtful"),
        (standing.archived, "archived"),
        (standing.superseded, "superseded"),
        (standing.stale, "stale"),
        (verified, "verified"),
    )
    return score, next((status for holds, status in statuses if holds), "unverified")
