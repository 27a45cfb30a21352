"""Naming a moment in the board's life: by position, cursor or time."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from tallyboard.board.history import durations
from tallyboard.kernel import Context, Refusal, journal
from tallyboard.kernel.clock import Point
from tallyboard.kernel.refusal import quote

_POSITION = re.compile(r"[0-9]{1,16}")
_CURSOR = re.compile(r"[0-9]{1,16}\.[0-9a-f]{12}")
_OF_DAY = re.compile(r"(?:(today|yesterday) ?)?(?:([0-9]{1,2})(:[0-9]{2}\S*))?")
_FRACTION = re.compile(r":[0-9]{2}[.,][0-9]")


def is_time(text: str) -> bool:
    return not (_POSITION.fullmatch(text) or _CURSOR.fullmatch(text))


def parse_time(text: str, now_ms: int, *, through: bool = True) -> int:
    """Unix milliseconds. Without a zone, a time is in this machine's.

    Times are shown to the second, so with `through` one that has no fraction stands for its second's end.
    """
    words = " ".join(text.lower().split())
    try:
        if words == "now":
            return now_ms
        if words.endswith(" ago"):
            return now_ms - round(durations.seconds(words.removesuffix(" ago")) * 1000)
        with suppress(ValueError):
            return now_ms - round(durations.seconds(words) * 1000)
        match = _OF_DAY.fullmatch(words) if words else None
        moment = _on_day(match, now_ms) if match else datetime.fromisoformat(words.upper())
        return round(moment.timestamp() * 1000) + (999 if through and not _FRACTION.search(words) else 0)
    except (ValueError, OverflowError, OSError):
        raise Refusal(
            "invalid",
            f"{quote(text)} is not a position or a time. "
            "Use one such as 120, 14:05, 2h ago or 2026-03-01T14:05:00+01:00.",
        ) from None


def iso(at_ms: int, timespec: str = "seconds") -> str:
    moment = datetime.fromtimestamp(at_ms // 1000).replace(microsecond=at_ms % 1000 * 1000)
    return moment.astimezone().isoformat(timespec=timespec)


def fixed(text: str, now_ms: int, *, through: bool = True) -> str:
    """The same moment, in words that mean it on any machine and at any later time."""
    if not is_time(text):
        return text
    at_ms = parse_time(text, now_ms, through=through)
    try:
        return iso(at_ms, "milliseconds")
    except (ValueError, OverflowError, OSError):
        raise Refusal("invalid", f"{quote(text)} is too far from now. Give a nearer time.") from None


def point(ctx: Context, text: str) -> Point:
    if not is_time(text):
        seq = position(ctx, text)
        if seq == 0:
            raise Refusal("invalid", "There is no board at position 0. Positions count from 1.")
        return Point(seq)
    at_ms = parse_time(text, ctx.wall_ms)
    seq = journal.last_by(ctx.view, at_ms, ctx.head.seq)
    if seq == 0:
        made = journal.without_text(ctx.view, 0, 1)[0].at
        raise Refusal("invalid", f"The board was made only at {iso(made)}. Give a later time.")
    # The present second, and a caller's clock that runs a little ahead, are not the future.
    if at_ms > ctx.wall_ms + 60_000:
        raise Refusal(
            "invalid", f"{quote(text)} is still to come: it is {iso(ctx.wall_ms)}. Give a past time."
        )
    return Point(seq, min(at_ms, ctx.wall_ms))


def position(ctx: Context, text: str) -> int:
    """Of a cursor, or a plain position."""
    if not _POSITION.fullmatch(text):
        return journal.position(ctx.view, text)
    if int(text) > ctx.head.seq:
        raise Refusal(
            "invalid",
            f"Position {text} is past this journal's end, at {ctx.head.seq}. Give an earlier one.",
        )
    return int(text)


def span(ctx: Context, since: str | None, until: str | None) -> tuple[int, int]:
    """The position before the first event in a period, and that of the last. Both ends are included."""

    def last(text: str, through: bool) -> int:
        if not is_time(text):
            return max(0, position(ctx, text) - (not through))
        at_ms = parse_time(text, ctx.wall_ms, through=through)
        return journal.last_by(ctx.view, at_ms - (not through), ctx.head.seq)

    return last(since, False) if since else 0, last(until, True) if until else ctx.head.seq


def instant(ctx: Context, text: str, seq: int, *, through: bool = True) -> tuple[int, int]:
    """The wall time and board time of one end of a `span`, given its position there."""
    seq = max(1, seq if through or is_time(text) else min(seq + 1, ctx.head.seq))
    event = journal.without_text(ctx.view, seq - 1, seq)[0]
    at_ms = min(ctx.wall_ms, parse_time(text, ctx.wall_ms, through=through)) if is_time(text) else event.at
    return at_ms, event.board_ms + at_ms - event.at


def _on_day(match: re.Match[str], now_ms: int) -> datetime:
    """A time of day alone is its latest occurrence."""
    of_day = time.fromisoformat(match[2].zfill(2) + match[3].upper()) if match[2] else time()
    today = datetime.fromtimestamp(now_ms / 1000, of_day.tzinfo).date()
    moment = datetime.combine(today, of_day)
    is_past = moment.timestamp() * 1000 <= now_ms
    return moment if match[1] == "today" or (match[1] is None and is_past) else moment - timedelta(days=1)
