"""What passes between boards."""

import json
import uuid

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import example, given
from hypothesis import strategies as st

from tallyboard.board.peers import envelopes, keys, routes
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, made_of, mistyped, unless_refused
from tests.support.peers import paired

SIGNER = Ed25519PrivateKey.from_private_bytes(bytes(32))
SENDER, RECEIVER = envelopes.public_key(SIGNER), keys.spell(bytes(32))
SEALED = envelopes.seal(SIGNER, RECEIVER, {"kind": "message", "subject": "é\n"}, b"One\ntwo\n")


@examples(100)
@given(damaged(st.just(SEALED), ["\n", "\r\n", " ", RECEIVER]))
def test_only_the_very_bytes_that_were_sealed_are_an_envelope(raw):
    assert (envelopes.unseal(raw, SENDER, RECEIVER) is not None) == (raw == SEALED)


@examples(100)
@given(damaged(st.just(SENDER), [" ", "\n", "A", "7", "=", "é"]))
def test_a_key_that_was_copied_badly_is_the_same_key_or_refused(text):
    assert unless_refused(keys.parse, text) in (None, SENDER)


@examples(100)
@given(made_of("https://", "http://", "host", ":", "7437", "/", "[", "]", "@", "?", "~", ".", " "))
@example("~\0")
def test_a_route_is_a_folder_a_plain_url_or_refused(text):
    via = unless_refused(routes.parse, text, codes=("invalid", "not_found"))
    assert via is None or via.startswith(("/", "http://", "https://"))


@pytest.fixture
async def pair(clock, tmp_path):
    async with paired(lambda: str(tmp_path / uuid.uuid4().hex), clock, tmp_path / "shared") as pair:
        yield pair


ID = "0" * 32
MESSAGE = {"kind": "message", "author": "ann", "to": ["bob"], "thread": ID, "written_at": 0}
FIELDS = [
    MESSAGE | {"subject": "Hi", "cc": ["@amy", "bea"], "need_ack": True, "reply_to": ID},
    MESSAGE | {"charter": "Decide", "turns": 3, "governed": True, "aside": False, "close": False},
    {"kind": "ack", "message": ID, "agent": "ann"},
    {"kind": "bounce", "message": ID, "reason": "not_found", "unknown": [0]},
    {"kind": "pause", "thread": ID},
    {"kind": "resume", "thread": ID},
    {"kind": "receipt", "signed_at": 1, "furthest": ID, "has": ID, "lacks": ID, "spend": {"tokens": 1}},
]
LINES = damaged(st.sampled_from(FIELDS).map(json.dumps), [*'{}[]",:@*', "null"]) | mistyped(
    st.sampled_from(FIELDS), 0.15
).map(json.dumps)


@pytest.mark.slow
@examples(12)
@given(LINES, st.sampled_from([b"Hello.", b"", b"\xff", b"\0"]))
async def test_whatever_a_peer_signs_the_message_after_it_arrives(pair, line, body):
    # So that no rate holds it up.
    pair.away.clock.now_ms += 3_600_000
    word, lane = uuid.uuid4().hex, pair.lane(pair.home, pair.away)
    first = envelopes.heading(pair.home.key, pair.away.key)
    rest = (
        line.replace("{", f'{{"id":"{uuid.uuid4().hex}","number":1,', 1).encode(errors="replace")
        + b"\n"
        + body
    )
    good = MESSAGE | {"id": word, "number": 2, "thread": word}
    lane.mkdir(exist_ok=True)
    (lane / "odd").write_bytes(first + pair.home.signer.sign(first + rest).hex().encode() + b"\n" + rest)
    (lane / "good").write_bytes(envelopes.seal(pair.home.signer, pair.away.key, good, word.encode()))
    before = await pair.away.head()
    assert [outcome.trouble for outcome in await pair.away.sync()] == [None]
    assert word in json.dumps((await pair.away.operator.events(after=before))["events"])
