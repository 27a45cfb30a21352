"""The next turn of a cron expression."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tallyboard.kernel import Refusal, next_cron_turn

SPRING, AUTUMN = "2027-03-13T23:45-05:00", "2027-11-06T23:45-04:00"


@pytest.mark.parametrize(
    ("expression", "start", "turns"),
    [
        ("30 2 * * *", SPRING, "03:00-04 02:30-04"),
        ("0 */2 * * *", SPRING, "00:00-05 03:00-04 04:00-04"),
        ("*/30 2 * * *", SPRING, "03:00-04 02:00-04"),
        ("0 * * * *", SPRING, "00:00-05 01:00-05 03:00-04 04:00-04"),
        ("30 1 * * *", AUTUMN, "01:30-04 01:30-05"),
        ("30 1 * * *", "2027-11-07T01:15-05:00", "01:30-05 01:30-05"),
        ("*/30 1,2 * * *", AUTUMN, "01:00-04 01:30-04 02:00-05"),
        ("@hourly", AUTUMN, "00:00-04 01:00-04 01:00-05 02:00-05"),
    ],
)
def test_turns_around_daylight_saving(expression, start, turns):
    at_ms, found = int(datetime.fromisoformat(start).timestamp() * 1000), []
    for _ in turns.split():
        at_ms = next_cron_turn(expression, "America/New_York", at_ms)
        found.append(
            datetime.fromtimestamp(at_ms / 1000, ZoneInfo("America/New_York")).strftime("%H:%M%z")[:-2]
        )
    assert found == turns.split()


@pytest.mark.parametrize(
    ("expression", "zone", "said"),
    [
        ("* * * *", "UTC", "five fields"),
        ("* * * * * *", "UTC", "five fields"),
        ("@reboot", "UTC", "five fields"),
        ("0 24 * * *", "UTC", "bad hour"),
        ("0 0 30 2 *", "UTC", "bad day-of-month"),
        ("@daily", "Europe/Berln", "Did you mean 'Europe/Berlin'?"),
        *(("@daily", zone, "no time zone") for zone in ("localtime", "Europe", "../UTC", "zone.tab")),
    ],
)
def test_a_mistake_is_named(expression, zone, said):
    with pytest.raises(Refusal) as refused:
        next_cron_turn(expression, zone, 0)
    assert said in refused.value.message
