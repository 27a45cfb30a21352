import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.kernel import Refusal
from tallyboard.kernel.artifacts import excerpts
from tallyboard.kernel.artifacts.s3_url import S3Url


@given(st.lists(st.integers(0, 20), max_size=5), st.integers(0, 50), st.integers(1, 50))
def test_an_excerpt_is_right_or_absent_and_the_start_is_there(sizes, start, size):
    chunks = [random.Random(number).randbytes(length) for number, length in enumerate(sizes)]
    whole, kept = b"".join(chunks), excerpts.Excerpts()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(excerpts, "_HEAD_BYTES", 8)
        assert list(kept.keeping("a", chunks)) == chunks
    assert kept.find("a", start, size) in (None, whole[start : start + size])
    assert kept.find("a", 0, 8) == whole[:8]
    assert len(whole) > 8 or kept.find("a", 0, 16) == whole


def test_the_oldest_excerpts_make_room(monkeypatch):
    monkeypatch.setattr(excerpts, "_KEPT_BYTES", 10)
    kept = excerpts.Excerpts()
    for name in "abc":
        list(kept.keeping(name, [b"1234"]))
    assert [kept.find(name, 0, 4) for name in "abc"] == [None, b"1234", b"1234"]


@pytest.mark.parametrize(
    "url", ["s3://bucket", "s3://b.c/one/two?endpoint=http://[::1]:9000&region=auto&addressing=virtual"]
)
def test_a_url_is_stored_as_it_was_given(url):
    assert str(S3Url.parse(url)) == url


@pytest.mark.parametrize(
    "url",
    [
        "",
        "/hunter2",
        "s3://",
        "s3://key:hunter2@bucket",
        "s3://bucket/../hunter2",
        "s3://bucket?secret=hunter2",
        "s3://bucket?hunter2",
        "s3://bucket?endpoint=http://key:hunter2@127.0.0.1",
        "s3://bucket?endpoint=127.0.0.1:9000",
        "s3://bucket?region=",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(Refusal, match="invalid") as caught:
        S3Url.parse(url)
    assert "hunter2" not in caught.value.message
