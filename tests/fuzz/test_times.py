import re
from datetime import UTC, datetime, timedelta, timezone

import click
from hypothesis import example, given
from hypothesis import strategies as st

from tallyboard.board.history import time_spec
from tallyboard.kernel import next_cron_turn
from tallyboard.transports.cli.options import Duration
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, unless_refused
from tests.support.clock import START_MS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ZONES = st.integers(-12 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
UNITS = {"s": "seconds", " min": "minutes", "h": "hours", " days": "days", "w": "weeks"}
SAMPLES = ["now", "1h 30m ago", "1.5 days ago", "yesterday 9:05", "14:05:09.5Z", "2026-03-01T14:05:00+01:00"]
ENDS = ["0001-01-01T00:00", "9999-12-31T23:59:59", "999999999w ago"]


@examples(25)
@given(st.integers(0, 2 * START_MS), ZONES)
def test_a_time_in_any_zone_is_the_instant_that_it_names(at_ms, zone):
    moment = (EPOCH + timedelta(milliseconds=at_ms)).astimezone(zone)
    assert time_spec.parse_time(moment.isoformat(timespec="milliseconds"), START_MS) == at_ms
    assert time_spec.parse_time(moment.isoformat(" ", "seconds"), START_MS) == at_ms // 1000 * 1000 + 999
    # A time of day is its latest occurrence.
    of_day = moment.timetz().isoformat("milliseconds")
    assert time_spec.parse_time(of_day, START_MS) == START_MS - (START_MS - at_ms) % 86_400_000


@examples(25)
@given(st.dictionaries(st.sampled_from([*UNITS]), st.integers(0, 999), min_size=1))
def test_the_parts_of_a_time_ago_add_up(parts):
    text = " ".join(f"{count}{unit}" for unit, count in parts.items()) + " ago"
    span = timedelta(**{UNITS[unit]: count for unit, count in parts.items()})
    assert time_spec.parse_time(text, START_MS) == START_MS - span // timedelta(milliseconds=1)


@examples(50)
@given(damaged(st.sampled_from(SAMPLES + ENDS), [":", "-", "+", "T", "Z", "W", ".", " ago", "24", "60"]))
@example("9999-12-30T23:59:59")
def test_a_fixed_time_means_the_same_a_day_later(text):
    if (fixed := unless_refused(time_spec.fixed, text, START_MS)) and time_spec.is_time(text):
        assert time_spec.parse_time(fixed, START_MS + 86_400_000) == time_spec.parse_time(text, START_MS)


@examples(25)
@given(damaged(st.sampled_from(["90", "1.5h", "30 d"]), "smhdw.e-"))
@example("9" * 400)
def test_a_duration_is_a_number_of_seconds_that_can_be_counted_with(text):
    try:
        seconds = Duration().convert(text, None, None)
    except click.BadParameter:
        return
    assert round(seconds * 1000) >= round(float(re.search("[0-9.]+", text)[0]) * 1000) >= 0


@examples(50)
@given(
    damaged(
        st.sampled_from(["*/5 1-3 * * *", "0 0 L 2 *", "30 2 1,15 jan-mar 5#2", "@daily"]), "*/,-#LW 0962"
    ),
    st.sampled_from(["UTC", "Australia/Lord_Howe", "America/Santiago"]),
    st.integers(0, 2 * START_MS),
)
@example(f"0 0 1 {'9' * 5000} *", "UTC", 0)
def test_a_cron_turn_is_the_first_after_the_given_time(text, zone, after_ms):
    if at_ms := unless_refused(next_cron_turn, text, zone, after_ms):
        assert at_ms > after_ms
        assert next_cron_turn(text, zone, (after_ms + at_ms) // 2) == at_ms
