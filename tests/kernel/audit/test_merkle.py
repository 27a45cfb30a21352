"""The tree against RFC 6962's own recursive definitions, and notes against their specification."""

import base64
import hashlib
import tracemalloc

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallyboard.kernel.audit import merkle, signed_note
from tallyboard.kernel.audit.checkpoint import Checkpoint, origin
from tests.support.exports import refusal_of
from tests.support.rfc6962 import audit_path, tree_hash

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
VERIFIER = signed_note.Verifier.of("log", KEY)


def leaves(count):
    return (hashlib.sha256(b"\0%d" % number).digest() for number in range(count))


def test_every_root_and_path_is_the_one_that_the_rfc_defines():
    every, tree = list(leaves(35)), merkle.Tree()
    assert tree.root() == tree_hash([])
    for size, last in enumerate(every, 1):
        tree.add(last)
        assert tree.root() == tree_hash(every[:size])
        for index in range(size):
            leaf, path = merkle.inclusion(iter(every), index, size)
            assert (leaf, path) == (every[index], audit_path(index, every[:size]))
            assert merkle.root_from(leaf, index, size, path) == tree.root()


def test_a_path_proves_no_other_place():
    leaf, path = merkle.inclusion(leaves(13), 5, 13)
    root = merkle.Tree(leaves(13)).root()
    assert [index for index in range(12) if merkle.root_from(leaf, index, 13, path) == root] == [5]
    for index, wrong in ((5, path[1:]), (5, [*path, root]), (13, path), (-1, path), (5, [b"", *path[1:]])):
        with pytest.raises(ValueError, match=r"."):
            merkle.root_from(leaf, index, 13, wrong)
    with pytest.raises(ValueError, match="fewer"):
        merkle.inclusion(leaves(12), 5, 13)


def test_a_proof_does_not_keep_the_leaves():
    tracemalloc.start()
    try:
        merkle.inclusion(leaves(10_000), 7_777, 10_000)
        assert tracemalloc.get_traced_memory()[1] < 10_000 * 32 / 10
    finally:
        tracemalloc.stop()


def test_a_note_is_laid_out_as_specified():
    public = KEY.public_key().public_bytes_raw()
    key_id = hashlib.sha256(b"log\n\x01" + public).digest()[:4]
    signature = base64.b64encode(key_id + KEY.sign(b"one\n\ntwo\n")).decode()
    assert signed_note.sign("one\n\ntwo\n", "log", KEY) == f"one\n\ntwo\n\n— log {signature}\n"
    assert str(VERIFIER) == f"log+{key_id.hex()}+{base64.b64encode(bytes([1]) + public).decode()}"
    assert signed_note.Verifier.parse(str(VERIFIER)) == VERIFIER
    for wrong in ("None", "", "x" + str(VERIFIER), str(VERIFIER)[:-1]):
        assert signed_note.Verifier.parse(wrong) is None


def test_only_a_known_key_counts_and_others_are_passed_over():
    own, cosigned = signed_note.sign("text\n", "log", KEY), signed_note.sign("text\n", "log", OTHER)
    both = cosigned + own.rpartition("\n\n")[2]
    assert signed_note.verified(both, [VERIFIER], "F") == "text\n"
    assert "not signed by the key" in refusal_of(signed_note.verified, cosigned, [VERIFIER], "F").message
    assert "was changed" in refusal_of(signed_note.verified, "more " + own, [VERIFIER], "F").message
    for broken in ("", "text\n\n", own[:-1], own + "junk\n", "\x1b" + own, own.replace("—", "-")):
        with pytest.raises(ValueError, match="not a signed note"):
            signed_note.verified(broken, [VERIFIER], "F")


def test_a_checkpoint_may_have_extension_lines_but_no_loose_size():
    made = Checkpoint(origin("a b+\n"), 7, bytes(32))
    assert made.origin == "tallyboard/a%20b%2B%0A"
    assert Checkpoint.parse(f"{made}more\n") == made
    for size in ("07", "-7", "7.0", ""):
        with pytest.raises(ValueError, match="not a checkpoint"):
            Checkpoint.parse(str(made).replace("\n7\n", f"\n{size}\n"))
