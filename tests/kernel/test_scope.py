from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyboard.kernel import Refusal, Scope, Table, Topics
from tallyboard.kernel.scope import Pattern, parse_topic
from tallyboard.kernel.stores import open_store

# Prefixes of each other, a character just below ".", LIKE's wildcard, another case, several bytes.
WORDS = ("a", "ab", "a-", "a_", "A", "𠀀")
TOPICS = [".".join(words) for depth in (1, 2, 3) for words in product(WORDS, repeat=depth)]

patterns = st.builds(
    lambda words, last: ".".join([*words, last]),
    st.lists(st.sampled_from(WORDS[:2]) | st.sampled_from(WORDS), max_size=2),
    st.sampled_from(("*", "**")) | st.sampled_from(WORDS),
)


def meant(pattern):
    """The topics of a pattern, worked out word by word."""
    *root, last = pattern.split(".")
    below = {
        topic: topic.split(".")[len(root) :] for topic in TOPICS if topic.split(".")[: len(root)] == root
    }
    return {t for t, rest in below.items() if last == "**" or rest == [last] or (last, len(rest)) == ("*", 1)}


@given(patterns)
def test_a_pattern_covers_what_it_says(text):
    pattern = Pattern.parse(text)
    assert str(pattern) == text
    assert set(filter(pattern.covers, TOPICS)) == meant(text)


@given(patterns, patterns)
def test_two_patterns_meet_in_exactly_their_common_topics(one, other):
    met = Pattern.parse(one).meet(Pattern.parse(other))
    assert (set(filter(met.covers, TOPICS)) if met else set()) == meant(one) & meant(other)


async def test_the_sql_condition_selects_the_same_topics(new_location):
    store = open_store(new_location(), create=True)
    try:
        with store.writing(10, bulk=True) as db:
            db.create(Table("sample", "topic TEXT", "topic"))
            db.many("INSERT INTO sample VALUES (?)", [(topic,) for topic in TOPICS])

            @settings(max_examples=100)
            @given(st.lists(patterns, max_size=3))
            def agree(texts):
                condition, values = Topics.parse(texts).sql()
                selected = {topic for (topic,) in db.all(f"SELECT * FROM sample WHERE {condition}", *values)}
                assert selected == set().union(*map(meant, texts))

            agree()
    finally:
        await store.close()


@pytest.mark.parametrize(
    "text", ["", ".", "a.", ".a", ".*", "a..b", "*.a", "a*", "a.***", "a b", "a/b", "a%"]
)
def test_a_malformed_pattern_is_refused(text):
    with pytest.raises(Refusal, match="is not a topic"):
        Pattern.parse(text)


def test_two_spellings_of_one_letter_are_one_topic():
    assert parse_topic("cafe\u0301") == "caf\u00e9"


def test_narrowing_never_widens():
    granted = Topics.parse(["api.*", "docs"])
    assert str(granted.narrow("**")) == "api.*, docs"
    assert str(granted.narrow("api.auth.**")) == "api.auth"
    with pytest.raises(Refusal, match="forbidden"):
        granted.narrow("api")


def test_an_event_is_seen_only_within_both_its_topic_and_its_audience():
    ann = Scope(Topics.parse(["api"]), "ann")
    assert ann.allows(None)
    assert ann.allows("api", ["ann"])
    assert not ann.allows("docs", ["ann"])
    assert not ann.allows("api", ["bob"])
    assert not ann.allows(None, [])
    assert ann._replace(audits=True).allows("docs", [])
