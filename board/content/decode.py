"""From a file's bytes to its text, however it was saved."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator

from tallyboard.kernel.limits import KIB

_HEAD_BYTES = 64 * KIB
_SAMPLE_BYTES = 256 * KIB
# A multiple of the widest encoding's unit.
_BLOCK_BYTES = 128
_START_BLOCKS = 4
# To chardet a coloured log would be a binary. The backspace in gzip's signature is no terminal's.
_TERMINAL_CODES = re.compile(rb"[\x07\x0e\x0f\x1b]|(?<!\x1f\x8b)\x08|\x1a\Z")
# Each reads all that the first does, and also what may be appended or lie beyond the sample.
_SUPERSETS = {"ascii": "utf-8", "utf-8-sig": "utf-8", "iso8859-1": "cp1252"}


def detect(chunks: Callable[[], Iterable[bytes]]) -> str | None:
    """The codec for the bytes, or None for a binary."""
    # Not at the top, since most commands read no file.
    import chardet

    sample = _sample(chunks())
    name = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        compat_names=False,
        prefer_superset=False,
        # The code pages of DOS, old Macs and mainframes win too often over the right one.
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        # The first two would turn plain ASCII into other text. The others are obsolete, and win over
        # cp1252 in a short text with one ñ, à or ï.
        exclude_encodings=("utf-7", "hz", "iso8859-4", "iso8859-10"),
    )["encoding"]
    if name in ("utf-16", "utf-32"):
        # Search decodes from the middle of a body, where no mark gives the byte order.
        return name + ("-le" if sample.startswith(codecs.BOM_LE) else "-be")
    return name and _SUPERSETS.get(name, name)


def decoded(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """The text without its byte-order mark. Bytes that the codec does not know become U+FFFD."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    mark = "\ufeff"
    for chunk in chunks:
        if text := decoder.decode(chunk):
            text, mark = text.removeprefix(mark), ""
        if text:
            yield text
    if rest := decoder.decode(b"", final=True):
        yield rest


def first_bytes(chunks: Iterable[bytes]) -> bytes:
    head = bytearray()
    for chunk in chunks:
        head += chunk[: _HEAD_BYTES - len(head)]
        if len(head) == _HEAD_BYTES:
            break
    return bytes(head)


def _sample(chunks: Iterable[bytes]) -> bytes:
    """The start, and then only what is not ASCII, since a large file's first accent may come very late."""
    sample, keep = bytearray(), _START_BLOCKS
    for block in _blocks(chunks):
        if not block.isascii():
            # The next too, in which a character may end.
            keep = max(keep, 2)
        if keep:
            sample += block
            keep -= 1
            if len(sample) > _SAMPLE_BYTES:
                break
    return _TERMINAL_CODES.sub(b" ", sample)


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = len(data) - len(data) % _BLOCK_BYTES
        for start in range(0, end, _BLOCK_BYTES):
            yield data[start : start + _BLOCK_BYTES]
        rest = data[end:]
    yield rest
