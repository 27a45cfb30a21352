"""Cron expressions, as a pure function of a given time, for policies, which may not import `datetime`."""

from datetime import UTC, datetime, tzinfo

from tallyboard.kernel.refusal import Refusal, quote, suggest

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = "Give five fields: minute, hour, day of month, month and day of week, such as '0 9 * * mon-fri'."


def next_turn(expression: str, zone: str, after_ms: int) -> int:
    """The first Unix millisecond after `after_ms` that a cron expression names in a time zone.

    Where clocks skip a named time, its turn comes at the end of the gap. Where they repeat it, only the first
    counts. An expression for every hour goes by elapsed time instead. A bad one is refused as `invalid`.
    """
    from cronsim import CronSim, CronSimError

    start = datetime.fromtimestamp(after_ms // 1000, _zone(zone))
    try:
        # Within a repeated hour, the first answers lie in its first pass.
        for turn in CronSim(_spelled(expression), start):
            if (at_ms := int(turn.timestamp()) * 1000) > after_ms:
                return at_ms
    except CronSimError as error:
        raise Refusal("invalid", f"{quote(expression)} has a {str(error).lower()}. {_FORM}") from None
    except ValueError:
        raise Refusal("invalid", f"{quote(expression)} has a number that is too long. {_FORM}") from None
    raise Refusal("invalid", f"{quote(expression)} names no day that ever comes. {_FORM}")


def _spelled(expression: str) -> str:
    fields = _NICKNAMES.get(expression.strip().lower(), expression).split()
    if len(fields) != 5 or not "".join(fields).isascii():
        raise Refusal("invalid", f"{quote(expression)} is not a cron expression. {_FORM}")
    minute, hour, *days = fields
    if hour not in ("*", "*/1"):
        # After a leading star cronsim goes by elapsed time, and would lose the 02:00 of `0 */2 * * *`.
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    return " ".join((minute, hour, *days))


def _zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    import zoneinfo

    try:
        # That one differs from machine to machine.
        if name.lower() != "localtime":
            return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        pass
    hint = suggest(name, sorted(zoneinfo.available_timezones() - {"localtime"}))
    raise Refusal("invalid", f"There is no time zone {quote(name)}.{hint or ' Give one like Europe/Berlin.'}")
