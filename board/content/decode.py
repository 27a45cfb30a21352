"""From a file's bytes to its text, however it was saved."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from tallyboard.board.content.magic import binary_type
from tallyboard.kernel.limits import KIB

_SAMPLE_BYTES = 64 * KIB
# UTF-32 first, since its little-endian mark begins with UTF-16's.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# Without those that terminals print: bell, backspace, white space, shifts and escape.
_CONTROLS = bytes([*range(1, 7), *range(16, 26), *range(28, 32)])
_ASCII = bytes(range(128))
_UNPRINTABLE = re.compile("[\0-\x06\x10-\x19\ufffd-\uffff]")
# Unassigned in cp1252, or far likelier to be damage than its þ and ÿ.
_STRAY = b"\x81\x8d\x8f\x90\x9d\xfe\xff"
# Signs in cp1252, so when they stand inside a word it is Polish, Czech or Slovak.
_CENTRAL_EUROPEAN = re.compile(rb"[a-z][\xb3\xb9\xbe\xbf\x9d\x9f][a-z]")
# A codec, the letters that its language cannot do without, and their least share of what is not ASCII.
_SCRIPTS = (
    ("cp932", "[\u3041-\u30ff]", 0.2),
    ("cp1251", "[а-яёіїє]", 0.7),
    ("cp949", "[가-힣]", 0.9),
    ("gbk", "[\u4e00-\u9fff]", 0.6),
)


def detect(chunks: Callable[[], Iterable[bytes]]) -> str | None:
    """The codec for the bytes, or None for a binary."""
    head = first_bytes(chunks())
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8"
    for encoding in _WIDE:
        if head.startswith("\ufeff".encode(encoding)):
            return encoding
    if binary_type(head):
        return None
    if wide := _unmarked_wide(head):
        return wide
    return None if _is_binary(head) else _narrow(chunks())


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
        head += chunk[: _SAMPLE_BYTES - len(head)]
        if len(head) == _SAMPLE_BYTES:
            break
    return bytes(head)


def _unmarked_wide(head: bytes) -> str | None:
    """Text in any script has some ASCII, which these encodings pad with zeros on a known side."""
    if b"\0" not in head:
        return None
    best, most = None, 0
    for encoding in _WIDE:
        text = codecs.getincrementaldecoder(encoding)("replace").decode(head)
        if len(_UNPRINTABLE.findall(text)) * 100 > len(text):
            continue
        plain = len(text.encode("ascii", "ignore"))
        # Narrow text with a stray zero also decodes, but loses its spaces and line ends.
        keeps_gaps = 2 * (text.count("\n") + text.count(" ")) > head.count(b"\n") + head.count(b" ")
        if plain > most and (keeps_gaps or 2 * plain > len(text)):
            best, most = encoding, plain
    return best


def _is_binary(head: bytes) -> bool:
    # A crash leaves a long run of zeros in a log, so a run counts once.
    packed = re.sub(b"\0+", b"\x01", head)
    odd = len(packed) - len(packed.translate(None, _CONTROLS))
    return odd * 4 > len(packed) or odd > 4 + len(packed) // 25


def _narrow(chunks: Iterable[bytes]) -> str:
    """UTF-8, unless its faults outnumber its letters. The first accent may come very late."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = bad = 0
    sample = bytearray()
    for chunk in chunks:
        text = decoder.decode(chunk)
        if not text.isascii():
            faults = len(text) - len(text.encode("utf-16-le", "ignore").decode("utf-16-le"))
            bad += faults
            good += len(text) - len(text.encode("ascii", "ignore")) - faults
        if len(sample) < _SAMPLE_BYTES and (sample or not chunk.isascii()):
            sample += _from_first_accent(chunk) if not sample else chunk
        if bad > _SAMPLE_BYTES + 100 * good:
            break
    # A last letter such as é looks like the start of a UTF-8 sequence.
    bad += len(decoder.decode(b"", final=True)) == 1
    return "utf-8" if 2 * good >= bad else _legacy(bytes(sample[:_SAMPLE_BYTES]))


def _from_first_accent(chunk: bytes) -> bytes:
    plain = len(chunk) - len(chunk.lstrip(_ASCII))
    return chunk[max(plain - 1, 0) :]


def _legacy(sample: bytes) -> str:
    high = sample.translate(None, _ASCII)
    if high and not high.translate(None, _STRAY):
        return "utf-8"
    # Accents stand alone among ASCII letters; other scripts fill whole words.
    if 2 * sum(map(len, re.findall(rb"[\x80-\xff]{4,}", sample))) > len(high) or _has_kana(sample):
        for encoding, letters, share in _SCRIPTS:
            with suppress(UnicodeDecodeError):
                text = re.sub("[\0-\x7f]+", "", codecs.getincrementaldecoder(encoding)().decode(sample))
                if len(re.findall(letters, text)) > share * len(text):
                    return encoding
    return "cp1250" if _CENTRAL_EUROPEAN.search(sample) else "cp1252"


def _has_kana(sample: bytes) -> bool:
    return bool(re.search(rb"(?:[\x82\x83][\x40-\xf1]){2}", sample))
