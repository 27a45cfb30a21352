import pytest

from tallyboard.board.history.durations import seconds


@pytest.mark.parametrize(
    ("text", "meant"), [("90", 90), ("0.5", 0.5), ("15 m", 900), ("1h30m", 5400), (" 2 Days 1 sec", 172_801)]
)
def test_a_duration(text, meant):
    assert seconds(text, default_unit="s") == meant


@pytest.mark.parametrize("text", ["", "h", "-1s", "1h30", "1e3", "nan", "1.2.3", "5ms", "1 month", "9" * 13])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        seconds(text, default_unit="s")
