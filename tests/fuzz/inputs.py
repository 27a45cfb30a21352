"""Inputs that get past a parser's first check: its own words in any order, and good samples with damage."""

from hypothesis import strategies as st

from tallyboard.kernel import Refusal

# Controls, breaks, marks that combine, letters whose case changes their length, and other scripts' digits.
AWKWARD = [*"\0\t\n\r\x1b\x7f\x85\xa0\u2028\ufeff\u200b\u0301\u0338\u212aİßǅ٣²🙂权 \\\"'%", "e\u0301"]
NUMBERS = ["0", "1", "-1", "007", "1.0", "1e999", "NaN", str(2**31), str(2**53), str(2**63), "9" * 5000]
ODD = [None, True, -1, 1.5, 10**30, float("nan"), "", "\ud800\0/*", "9999-12-31T23:59:59-23:00", [], [{}], {}]


def made_of(*words, most=8):
    piece = st.one_of(
        st.sampled_from(words), st.sampled_from(words), st.sampled_from(AWKWARD), st.characters()
    )
    return st.lists(piece, max_size=most).map("".join)


@st.composite
def damaged(draw, samples, words=()):
    """Of text or of bytes. Each edit replaces a stretch with nothing, a word or another stretch."""
    text = draw(samples)
    words = [*words, *AWKWARD, *NUMBERS]
    if isinstance(text, bytes):
        words = [*map(str.encode, words), b"\xff", b"\xc3", b"\xed\xa0\x80"]
    # Hypothesis favours small numbers, which would put most damage at the start.
    random = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 4))):
        at, other = random.randint(0, len(text)), random.randint(0, len(text))
        new = random.choice([text[:0], random.choice(words), random.choice(words), text[other:][:20]])
        text = text[:at] + new + text[at + random.choice([0, 0, 1, 1, 2, 10]) :]
    return text


@st.composite
def mistyped(draw, samples, share=0.06):
    """Still JSON, with some values of another type."""
    random = draw(st.randoms(use_true_random=True))

    def changed(value):
        if random.random() < share:
            return random.choice(ODD)
        if isinstance(value, dict):
            return {key: changed(inner) for key, inner in value.items()}
        return list(map(changed, value)) if isinstance(value, list) else value

    return changed(draw(samples))


def json_values(text, numbers=None, most=8):
    leaves = st.none() | st.booleans() | text | (st.integers(-(2**53), 2**53) if numbers is None else numbers)
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
        max_leaves=most,
    )


def unless_refused(parse, *arguments, codes=("invalid", "too_large")):
    """The result, or None after a refusal that can be sent and is short enough to read."""
    try:
        return parse(*arguments)
    except Refusal as refusal:
        if refusal.code not in codes or len(refusal.message.encode()) > 4000:
            raise
        return None
