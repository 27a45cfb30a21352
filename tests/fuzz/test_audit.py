"""Exports, checkpoints and proofs: whatever is done to one, it is refused or still says what it said."""

import copy
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.wiring import catalog
from tallyboard.kernel import chain
from tallyboard.kernel.audit import merkle, proof, signed_note
from tallyboard.kernel.audit.checkpoint import Checkpoint
from tallyboard.kernel.canonical import canonical
from tests.compatibility.record_board import BOARDS
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, unless_refused
from tests.support.exports import parsed, rechained, verified

EXPORT = (BOARDS / "0.1.0" / "export.jsonl").read_bytes()
LINES = parsed(EXPORT)
CURSOR = verified(EXPORT).cursor
JSON_WORDS = [*'{}[]",:', "null", "true", '"text":"",', '"artifact":null,', "\\ud800", "\\u0041", "[" * 2000]
ODD = [None, True, 0, -1, 1, 2**53 - 1, "", "x", "\0", [], [[]], [None], ["x"], [1], {}, {"x": 1}]
FAULTS = ("damaged", "unavailable")

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
VERIFIER = signed_note.Verifier.of("tallyboard/b", KEY)
CHECKPOINTS = st.builds(
    Checkpoint, st.just(VERIFIER.name), st.integers(1, 2**53), st.binary(min_size=32, max_size=32)
)


def meaning(export):
    """By another JSON parser than the verifier's, and without the null that stands for an absent text."""
    lines = (json.loads(line) for line in export.decode("utf-8-sig").split("\n") if line.strip())
    return json.dumps([{k: v for k, v in line.items() if v is not None} for line in lines], sort_keys=True)


@examples(15)
@given(damaged(st.just(EXPORT), JSON_WORDS))
def test_a_changed_export_never_verifies(export):
    if unless_refused(lambda: verified(export, against=CURSOR), codes=FAULTS):
        assert meaning(export) == meaning(EXPORT)


def with_odd_value(lines, random):
    """One field of one line is replaced or dropped. Gives the lines up to a little after that one."""
    lines = copy.deepcopy(lines[: (at := random.randrange(len(lines))) + 10])
    holder = lines[at]
    while True:
        key = random.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
        key = next((one for one in ("event", "data") if one in holder and random.random() < 0.7), key)
        if not (holder[key] and isinstance(holder[key], dict | list)) or random.random() < 0.1:
            break
        holder = holder[key]
    holder[key] = random.choice(ODD)
    if random.random() < 0.2:
        del holder[key]
    return lines


@examples(10)
@given(st.randoms(use_true_random=True))
def test_a_changed_value_in_an_export_never_verifies(random):
    lines = with_odd_value(LINES, random)
    export = "".join(json.dumps(line) + "\n" for line in (*lines, *LINES[len(lines) :])).encode()
    if unless_refused(lambda: verified(export, against=CURSOR), codes=FAULTS):
        assert meaning(export) == meaning(EXPORT)


@pytest.mark.slow
@examples(15)
@given(st.randoms(use_true_random=True))
def test_a_forged_export_replays_or_is_refused_and_never_passes_for_the_original(random):
    lines = with_odd_value(LINES, random)
    if all(isinstance(line.get("event", {}), dict) for line in lines):
        forged = rechained([*lines, *copy.deepcopy(LINES[len(lines) :])])
        result = unless_refused(lambda: verified(forged, deep=catalog()), codes=FAULTS)
        assert result is None or result.cursor != CURSOR or meaning(forged) == meaning(EXPORT)


@examples(40)
@given(CHECKPOINTS, st.data())
def test_a_changed_checkpoint_never_verifies(checkpoint, data):
    def read(text):
        return Checkpoint.parse(signed_note.verified(text, [VERIFIER], "The file"))

    signed = signed_note.sign(str(checkpoint), VERIFIER.name, KEY)
    assert read(signed) == checkpoint
    changed = data.draw(damaged(st.just(signed), ["\n\n", "— ", "=", "+", "— witness AAAAAAAA\n"]))
    try:
        assert unless_refused(read, changed, codes=FAULTS) in (None, checkpoint)
    except ValueError as error:
        # What the command turns into "not a signed checkpoint".
        assert not isinstance(error, UnicodeError)  # noqa: PT017


def test_a_long_name_of_a_signer_is_not_repeated_whole():
    signed = signed_note.sign("text\n", "x" * 5000, KEY)
    assert unless_refused(signed_note.verified, signed, [VERIFIER], "The file", codes=FAULTS) is None


@examples(25)
@given(damaged(st.just(str(VERIFIER)), ["+", "=", "A"]))
def test_a_changed_verifier_key_is_refused(text):
    assert signed_note.Verifier.parse(text) == (VERIFIER if text == str(VERIFIER) else None)


@examples(40)
@given(st.integers(1, 9), st.randoms(use_true_random=True), st.data())
def test_a_changed_proof_proves_no_other_event(size, random, data):
    events, index = [{"seq": seq} for seq in range(1, size + 1)], random.randrange(size)
    leaf, path = merkle.inclusion((chain.leaf_hash(canonical(event)) for event in events), index, size)
    tree = Checkpoint("b", size, merkle.root_from(leaf, index, size, path))
    good = proof.Proof(events[index], index, path, tree).reply()
    assert proof.check(json.dumps(good), tree) == events[index]
    odd = json.dumps(good | {random.choice([*good]): random.choice([*ODD, *events])})
    for changed in (odd, data.draw(damaged(st.just(json.dumps(good)), JSON_WORDS))):
        assert unless_refused(proof.check, changed, tree, codes=("invalid", "damaged")) in (
            None,
            events[index],
        )
