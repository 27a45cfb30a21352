"""Writing an export: JSON Lines that hold a whole board."""

import asyncio
import base64
from typing import BinaryIO

import orjson

from tallyboard.kernel import chain, journal, limits
from tallyboard.kernel.chain import Record
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Store

# As base64, and with the rest of its line, a piece stays under 1 MiB.
_PIECE_BYTES = 512 * limits.KIB


async def export(store: Store, out: BinaryIO) -> str:
    """Gives the cursor of the last event. Damage is copied as it is, for `verify` to find.

    It holds no snapshot, so a slow reader does not make the database's log grow. It goes on to the
    latest event, so that text erased meanwhile is never missing without its `content.erased`.
    """
    cursor, after = chain.NO_HEAD.cursor, 0
    while True:
        records = await journal.fetch(store, after)
        await asyncio.to_thread(_write, store.artifacts, records, out)
        if records:
            after, cursor = records[-1].seq, chain.cursor(records[-1].seq, records[-1].hash)
        if len(records) < journal.BATCH:
            return cursor


def _write(artifacts: Artifacts, records: list[Record], out: BinaryIO) -> None:
    for record in records:
        line = b'{"event":%b,"hash":"%b"' % (record.body, record.hash.hex().encode())
        if record.text is not None:
            if b'"artifact":' in record.body:
                _write_artifact(artifacts, record, out)
            text = orjson.dumps(record.text.decode(errors="replace"))
            line += b',"salt":"%b","text":%b' % ((record.salt or b"").hex().encode(), text)
        out.write(line + b"}\n")


def _write_artifact(artifacts: Artifacts, record: Record, out: BinaryIO) -> None:
    artifact = chain.unseal(record).data.get("artifact")
    if artifact is None:
        return
    offset = 0
    try:
        for chunk in artifacts.get(artifact):
            for start in range(0, len(chunk), _PIECE_BYTES):
                piece = chunk[start : start + _PIECE_BYTES]
                line = {"artifact": artifact, "offset": offset, "base64": base64.b64encode(piece).decode()}
                out.write(orjson.dumps(line) + b"\n")
                offset += len(piece)
    except FileNotFoundError:
        raise Refusal(
            "damaged",
            f"The artifact of event {record.seq} is missing. If it was erased just now, export again; "
            "otherwise restore it from a copy, or erase that event's text.",
        ) from None
