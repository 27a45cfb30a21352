"""Keeps the credentials in URLs out of what is shown."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY = re.compile(r"""(://[^\s?]*\?)([^\s#'"]+)""")
# A shorter one would match ordinary words.
_SHORTEST = 6


def redact(text: str, urls: Iterable[str] = ()) -> str:
    """The secrets of `urls` go wherever they stand, since an installer may decode a URL or wrap it."""
    secrets = set[str]()
    for url in urls:
        secrets.update(part for user in _USER.findall(url) for part in user.split(":", 1))
        secrets.update(
            pair.split("=", 1)[-1] for _, query in _QUERY.findall(url) for pair in query.split("&")
        )
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = re.sub(r"\s*".join(map(re.escape, secret)), "***", text)
    return _QUERY.sub(r"\1***", _USER.sub("***", text))
