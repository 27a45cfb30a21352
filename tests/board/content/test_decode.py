import gzip
import random

import pytest

from tallyboard.board.content.decode import decoded, detect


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
        ("cp1251", "имя;город\nИван;Москва\n"),
        ("cp932", "名前,メモ\n田中,これはテストです\n"),
        ("gbk", "姓名,城市\n张三,修改用户权限配置\n"),
        ("cp949", "이름,도시\n홍길동,서울특별시\n"),
    ],
    ids=lambda value: value[:8],
)
def test_windows_encodings(encoding, text):
    assert detect(cut(text.encode(encoding), 4096).copy) == encoding


@pytest.mark.parametrize("damage", [b"\xff\xfe", b"\0", b"\0" * 4096, "é ✓".encode() + b"\xe2\x9c"], ids=len)
def test_a_little_damage_leaves_a_log_utf8(damage):
    assert detect(lambda: [b"step ok\n" * 20 + damage + b"\ndone\n"]) == "utf-8"


def test_binaries_have_no_encoding():
    noise = [random.Random(seed).randbytes(500) for seed in range(50)]
    for data in (*noise, gzip.compress(b"a"), b"%PDF-1.7\nplain", bytes(1000), bytes(range(256))):
        assert detect([data].copy) is None
    assert detect(list) == "utf-8"
