from hypothesis import example, given
from hypothesis import strategies as st

from tallyboard.policies.spend.recording import micro, usd
from tallyboard.projections.spend.events import dollars
from tests.fuzz.effort import examples

MOST = 10**9


@examples(25)
@given(st.integers(0, MOST * 10**6))
def test_an_amount_is_kept_exactly_and_never_shown_as_free(micro_usd):
    typed = f"{micro_usd // 10**6}.{micro_usd % 10**6:06}"
    assert (
        micro(usd(typed, MOST))
        == micro(usd(f"${typed}", MOST))
        == micro(usd(float(typed), MOST))
        == micro_usd
    )
    assert (dollars(micro_usd) == "$0.00") == (micro_usd == 0)


@examples(50)
@given(st.text("0123456789.,$e-+_ naNif") | st.floats() | st.integers() | st.none() | st.booleans())
@example("1e999999999999")
@example("sNaN")
@example("-0")
def test_anything_else_is_an_amount_in_range_or_none(value):
    kept = usd(value, MOST)
    assert kept is None or (0 <= micro(kept) <= MOST * 10**6 and usd(kept, MOST) == kept)
