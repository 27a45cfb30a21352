"""Reports of usage. Money is in millionths of a US dollar."""

from typing import Literal, NotRequired, Required, TypedDict

from tallyboard.kernel import EventType, listing

MICRO = 10**6
UNKNOWN_MODEL = "unknown"

Kind = Literal["input", "cache_read", "cache_write", "output"]
KINDS: tuple[Kind, ...] = ("input", "cache_read", "cache_write", "output")


class Increase(TypedDict, total=False):
    """What one model has used since its source's last report. `input` leaves out the cache."""

    model: Required[str]
    input: int
    cache_read: int
    cache_write: int
    output: int
    # Absent if it is unknown.
    micro_usd: int
    estimated: bool
    # The client's own figure for all that the source has used of this model, earlier reports included.
    settles: bool


class Reported(TypedDict):
    models: list[Increase]
    # A hash of the caller's grant and its key for the run or conversation.
    source: NotRequired[str]
    task: NotRequired[str]
    fence: NotRequired[int]
    # The source has used more than is known, or is still running.
    partial: NotRequired[bool]


def dollars(micro_usd: int) -> str:
    """Small amounts keep their digits, so that none reads as free."""
    digits = 2 if micro_usd >= MICRO // 10 or not micro_usd else 4 if micro_usd >= 100 else 6
    whole, fraction = f"{micro_usd / MICRO:,.{digits}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def tokens(increase: Increase) -> int:
    return sum(increase.get(kind, 0) for kind in KINDS)


def _describe_increase(increase: Increase) -> str:
    cost = f"+{dollars(increase['micro_usd'])}" if "micro_usd" in increase else "cost unknown"
    basis = ", estimated" if increase.get("estimated") else ""
    return f"+{tokens(increase):,} tokens of {increase['model']} ({cost}{basis})"


def _describe_report(data: Reported) -> str:
    if data["models"]:
        return f"reported usage: {listing([_describe_increase(one) for one in data['models']])}"
    return "reported that its usage is " + ("unknown" if data.get("partial") else "complete")


REPORTED = EventType[Reported]("agent.usage_reported", wakes=False, describe=_describe_report)
