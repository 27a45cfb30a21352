"""Inclusion proofs: that one event is in a journal, shown without any other."""

from typing import Any, NamedTuple

import orjson

from tallyboard.kernel import chain, journal
from tallyboard.kernel.audit import merkle
from tallyboard.kernel.audit.checkpoint import Checkpoint, origin
from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import View

_HASHES = "SELECT CAST(hash AS BLOB) FROM journal WHERE seq <= ? ORDER BY seq"


class Proof(NamedTuple):
    event: dict[str, Any]
    index: int  # type: ignore[assignment]
    path: list[bytes]
    tree: Checkpoint

    def reply(self) -> dict[str, Any]:
        return {
            "origin": self.tree.origin,
            "index": self.index,
            "size": self.tree.size,
            "root": self.tree.root.hex(),
            "path": [node.hex() for node in self.path],
            "hash": chain.leaf_hash(canonical(self.event)).hex(),
            "event": self.event,
        }


def prove(view: View, seq: int, within: Checkpoint | None = None) -> Proof:
    """In the whole journal, or in the part that a checkpoint covers. The event's text stays out."""
    last = journal.head(view).seq
    size = within.size if within else last
    if not 1 <= seq <= last:
        raise Refusal(
            "not_found", f"There is no event {seq}: the journal has 1 to {last}. Name one of those."
        )
    if seq > size:
        raise Refusal("invalid", f"The checkpoint ends at event {size}, before event {seq}. Use a later one.")
    first, event = journal.event(view, 1), journal.event(view, seq)
    try:
        leaf, path = merkle.inclusion((row[0] for row in view.stream(_HASHES, size)), seq - 1, size)
        root = merkle.root_from(leaf, seq - 1, size, path)
    except ValueError:
        raise chain.damaged(f"The journal does not hold the hashes of {size} events") from None
    if first is None or event is None or event.hash != leaf:
        raise chain.damaged("The journal has a gap")
    tree = Checkpoint(origin(first.data.get("id")), size, root)
    if within and within != tree:
        raise Refusal(
            "damaged",
            "The checkpoint is not of this journal. `tallyboard verify --checkpoint` tells how they differ.",
        )
    return Proof(orjson.loads(next(journal.records(view, seq - 1)).body), seq - 1, path, tree)


def check(text: str, signed: Checkpoint) -> dict[str, Any]:
    """The event of a proof, given as its JSON, provided that it lies under the checkpoint."""
    try:
        given = orjson.loads(text)
        event, index, size = given["event"], given["index"], given["size"]
        path, leaf = [bytes.fromhex(node) for node in given["path"]], chain.leaf_hash(canonical(event))
        if not (type(event) is dict and type(index) is int and type(size) is int):
            raise TypeError
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Refusal(
            "invalid", "That is no proof. Give what `tallyboard prove SEQ --json` printed."
        ) from None
    if size != signed.size:
        raise Refusal(
            "invalid",
            f"The proof is for {size} events, and the checkpoint for {signed.size}. "
            "Ask for one from `tallyboard prove SEQ --checkpoint FILE --json`.",
        )
    try:
        if merkle.root_from(leaf, index, size, path) == signed.root:
            return event
    except ValueError:
        pass
    raise Refusal("damaged", "The proof does not lead to the checkpoint's root. Do not trust its event.")
