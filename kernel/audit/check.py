"""The rules of journal format 1, checked one event at a time."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Protocol

import orjson

from tallyboard.kernel import artifacts, chain, erasure, settings
from tallyboard.kernel.chain import Record
from tallyboard.kernel.refusal import Refusal

_REQUIRED = {
    "seq": int,
    "prev": str,
    "nonce": str,
    "at": int,
    "board_ms": int,
    "actor": str,
    "type": str,
    "v": int,
    "data": dict,
}
_required = itemgetter(*_REQUIRED)
_KERNEL_TYPES = (settings.CREATED.name, erasure.ERASED.name)
_HEX_DIGITS = b"0123456789abcdef"


def fault(seq: int, what: str) -> Refusal:
    return Refusal(
        "damaged",
        f"Event {seq}: {what}. Compare with a copy that verifies, and restore from that.",
        {"seq": seq},
    )


def _misshapen(seq: int, fields: Mapping[str, Any]) -> Refusal:
    name = next(name for name, wanted in _REQUIRED.items() if type(fields.get(name)) is not wanted)
    return fault(seq, f"its field {name} is missing or of the wrong type")


class Anchor(Protocol):
    """Something kept apart from the journal, which the journal must agree with. It refuses if not."""

    def feed(self, record: Record, fields: Mapping[str, Any]) -> None:
        """Each event in turn, once it is known to chain on."""

    def finish(self, seq: int) -> None: ...


class ChainCheck:
    """Feed it every event in order, then call `finish`. It raises at the first fault."""

    def __init__(self, against: str | None = None, anchors: Sequence[Anchor] = ()) -> None:
        self._anchors = anchors
        self.head = chain.NO_HEAD
        self.erased = 0
        self._against = against
        self._against_seq = 0 if against is None else chain.cursor_seq(against)
        if against is not None and not self._against_seq:
            raise Refusal("invalid", f"Cursor {against} names no event. Save one with `tallyboard head`.")
        # One bit for each event whose text is absent and not yet accounted for.
        self._absent = bytearray()

    def feed(self, record: Record, fields: Mapping[str, Any]) -> str | None:
        """`fields` is `record.body`, parsed. Gives the hash that the event's artifact must have, if any."""
        head = self.head
        seq = head.seq + 1
        try:
            stated, prev, nonce, at, board_ms, actor, kind, version, data = _required(fields)
        except KeyError:
            raise _misshapen(seq, fields) from None
        # Spelled out, since a loop over the fields costs as much as parsing them.
        if not (
            type(stated) is type(at) is type(board_ms) is type(version) is int
            and type(prev) is type(nonce) is type(kind) is type(actor) is str
            and type(data) is dict
        ):
            raise _misshapen(seq, fields)
        if chain.leaf_hash(record.body) != record.hash:
            raise fault(seq, "its bytes do not match its hash")
        if stated != seq or record.seq != seq:
            raise fault(seq, f"it is missing or out of order, and event {stated} stands in its place")
        if prev != head.hash.hex():
            raise fault(
                seq, "its prev is not the hash of the event before it, so one of the two was replaced"
            )
        if len(nonce) != 2 * chain.NONCE_BYTES or nonce.encode().translate(None, _HEX_DIGITS):
            raise fault(seq, "its nonce is not 16 bytes of hex")
        if board_ms < head.board_ms:
            raise fault(seq, "its board time goes back")
        if seq == 1 or kind in _KERNEL_TYPES:
            self._check_kernel_events(seq, fields)
        self.head = tuple.__new__(chain.Head, (seq, record.hash, at, board_ms))
        if seq == self._against_seq and self.head.cursor != self._against:
            raise fault(seq, f"it is not the event of cursor {self._against}: the history up to here differs")
        for anchor in self._anchors:
            anchor.feed(record, fields)
        if record.text is None and record.salt is None and "content" not in fields:
            return None
        return self._check_text(record, fields)

    def finish(self) -> None:
        if self.head.seq == 0:
            raise fault(1, "it is missing, since there are no events at all")
        for index, byte in enumerate(self._absent):
            if byte:
                raise fault(
                    index * 8 + (byte & -byte).bit_length() - 1, "its text is gone, but was not erased"
                )
        if self._against_seq > self.head.seq:
            raise fault(
                self.head.seq + 1, f"it is missing: the journal was cut short of cursor {self._against}"
            )
        for anchor in self._anchors:
            anchor.finish(self.head.seq)

    def _check_kernel_events(self, seq: int, fields: Mapping[str, Any]) -> None:
        data = fields["data"]
        if (fields["type"] == settings.CREATED.name) != (seq == 1):
            raise fault(seq, "board.created must be the first event, and only that")
        if seq == 1 and data.get("format") != chain.FORMAT:
            raise Refusal(
                "unavailable",
                f"This journal has format {data.get('format')!r}, and this Tallyboard reads format "
                f"{chain.FORMAT}. Upgrade it.",
            )
        if fields["type"] == erasure.ERASED.name:
            seqs = data.get("seqs")
            if type(seqs) is not list or not all(type(n) is int and 0 < n < seq for n in seqs):
                raise fault(seq, "it erases something other than earlier events")
            self.erased += len(seqs)
            for erased in seqs:
                if erased // 8 < len(self._absent):
                    self._absent[erased // 8] &= ~(1 << erased % 8)

    def _check_text(self, record: Record, fields: Mapping[str, Any]) -> str | None:
        seq = record.seq
        if record.text is None and record.salt is None:
            self._absent.extend(bytes(seq // 8 + 1 - len(self._absent)))
            self._absent[seq // 8] |= 1 << seq % 8
            return None
        if record.text is None or record.salt is None or len(record.salt) != chain.SALT_BYTES:
            raise fault(seq, f"its text must come with exactly {chain.SALT_BYTES} bytes of salt")
        if chain.content_hash(record.salt, record.text).hex() != fields.get("content"):
            raise fault(seq, "its text does not match its content hash")
        if "artifact" not in fields["data"]:
            return None
        try:
            sha256 = orjson.loads(record.text)["sha256"]
            if artifacts.ID.fullmatch(fields["data"]["artifact"]) and isinstance(sha256, str):
                return sha256
        except (ValueError, LookupError, TypeError):
            pass
        raise fault(seq, "its artifact lacks a proper id or hash")
