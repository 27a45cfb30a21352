import gzip
import random

import pytest

from tallyboard.board.content.decode import decoded, detect

CZECH = "Před použitím si přečtěte návod k obsluze.\n"


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["naïve;😀\r\nb\r", "修改用户权限配置\n第一行数据\n", "Привет, мир\n"])
def test_unicode_comes_back_exactly_however_it_is_cut(text, encoding, mark):
    for size in (1, 3, 1000):
        chunks = cut((mark + text).encode(encoding), size)
        assert detect(chunks.copy) == encoding
        assert "".join(decoded(chunks, encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Größe;Preis\nMüller;5 €\n"),
        ("cp1252", "café"),
        ("cp1252", "x\n" * 100_000 + "“late”\n"),
        ("cp1250", "miasto\nWrocław\nŁódź\n"),
        ("cp1250", "přečtěte"),
        ("cp1250", CZECH),
        ("iso8859-2", CZECH),
        ("cp1250", "step ok\n" * 100_000 + CZECH),
        ("cp1254", "title\nŞifreyi değiştir\nKullanıcı girişi\n"),
        ("cp1251", "имя;город\nИван;Москва\n"),
        ("cp932", "名前,メモ\n田中,これはテストです\n"),
        ("gbk", "姓名,城市\n张三,修改用户权限配置\n"),
        ("cp949", "이름,도시\n홍길동,서울특별시\n"),
    ],
    ids=lambda value: value[:8],
)
def test_legacy_encodings(encoding, text):
    chunks = cut(text.encode(encoding), 4096)
    assert "".join(decoded(chunks, detect(chunks.copy))) == text


@pytest.mark.parametrize(
    "data",
    [
        b"\x1b[31mred\x1b(B\x1b[m\a\b\n",
        b"- [ ] a\n\x1a",
        b"a +AGE- b ~{ab~}",
        b"step ok\n" * 20 + b"\0\ndone\n",
        "é ✓".encode() + b"\xe2\x9c",
        ("x" * 1023 + "✓" + "y" * 1000 + "é").encode(),
        "✓".encode() * 100_000,
    ],
    ids=len,
)
def test_what_programs_print_is_utf8(data):
    assert detect(lambda: [data]) == "utf-8"


def test_binaries_have_no_encoding():
    noise = [random.Random(seed).randbytes(500) for seed in range(50)]
    # The header holds a time. chardet may take a gzip file of a few dozen bytes for UTF-16.
    packed = gzip.compress(str(list(range(100))).encode(), mtime=0)
    for data in (*noise, packed, b"%PDF-1.7\nplain", bytes(1000), bytes(range(256))):
        assert detect([data].copy) is None
    assert detect(list) == "utf-8"
