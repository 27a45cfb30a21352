"""The end of a running command's output, wherever it is cut."""

import tempfile
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from tallyboard.fleet.runner import transcript
from tests.fuzz.effort import examples

PIECES = [
    b"\x1b",
    b"[31m",
    b"]0;",
    b"\x07",
    b"\r",
    b"\n",
    b"\xc2\x9b",
    "é权".encode(),
    b"word ",
    b"x\n" * 9000,
]


@examples(40)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=12), st.integers(1, 200))
def test_it_is_bounded_text_without_controls(pieces, most_bytes):
    with tempfile.TemporaryFile(buffering=0) as file:
        text, _ = transcript.end_of(file.fileno(), file.write(b"".join(pieces)), most_bytes)
    assert len(text) <= most_bytes + 17_000
    assert {char for char in text if unicodedata.category(char) == "Cc"} <= {"\n", "\t"}
