"""What passes between boards."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.peers import envelopes, keys, routes
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, made_of, unless_refused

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
def test_a_route_is_a_folder_a_plain_url_or_refused(text):
    via = unless_refused(routes.parse, text, codes=("invalid", "not_found"))
    assert via is None or via.startswith(("/", "http://", "https://"))
