"""The properties that the simulation holds the board to."""

from enum import StrEnum


class Check(StrEnum):
    ONE_HOLDER = "one holder at a time"
    NO_OVERLAP = "no overlapping exclusive claims"
    PASSING = "no waiter passed without bound"
    FENCE = "no stale fence accepted"
    PREREQUISITES = "no task started before its prerequisites"
    LANDED = "no task done without having landed"
    LANDS_ONCE = "no task landed twice, or after it was taken back"
    PINNED = "only the commit that was released and reviewed lands"
    PATHS_KEPT = "a task keeps its paths until it has landed"
    TURNS = "one task for a turn, and none while the last is unfinished"
    BUDGET = "usage counts once, and no task starts past a budget"
    UNREAD = "no vote on, or link to, what was not read"
    CONDITION = "no write whose condition has ceased to hold"
    WAKE = "no lost wake"
    GRANT = "nothing seen outside a grant"
    REPLAY = "replay equals live"
    TIME = "claims end on time, by a clock that never goes back"
    RETRY = "a retry writes nothing twice"
    ERASURE = "erased text is gone"
    SILENCE = "nothing fails in the background"
    REPLY = "replies agree with the model"


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


def require(holds, check, *detail):
    if not holds:
        raise Violation(check, " ".join(map(str, detail)))
