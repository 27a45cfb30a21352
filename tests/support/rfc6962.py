"""RFC 6962's definitions by recursion over leaf hashes, sharing nothing with the product."""

import hashlib


def _split(count):
    split = 1
    while split * 2 < count:
        split *= 2
    return split


def tree_hash(hashes):
    if len(hashes) < 2:
        return hashes[0] if hashes else hashlib.sha256(b"").digest()
    split = _split(len(hashes))
    return hashlib.sha256(b"\1" + tree_hash(hashes[:split]) + tree_hash(hashes[split:])).digest()


def audit_path(index, hashes):
    if len(hashes) == 1:
        return []
    split = _split(len(hashes))
    if index < split:
        return [*audit_path(index, hashes[:split]), tree_hash(hashes[split:])]
    return [*audit_path(index - split, hashes[split:]), tree_hash(hashes[:split])]
