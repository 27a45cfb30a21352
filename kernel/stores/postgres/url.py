"""A board's PostgreSQL URL, whose password must never reach a message or a log."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from tallyboard.kernel.refusal import Refusal

_READERS = 8
_BOARD_NAME = re.compile(r"[a-z0-9_]{1,48}")
_PASSWORD_OPTION = re.compile(r"(?<=[?&])(?:ssl)?password=([^&]*)")


class PostgresUrl(NamedTuple):
    for_libpq: str
    shown: str
    # From `?board=NAME`, which libpq does not know. Empty if there is none.
    board: str
    # From `?readers=N`: how many reads a process may have open at once.
    readers: int
    secrets: tuple[str, ...]

    @classmethod
    def parse(cls, url: str) -> "PostgresUrl":
        base, mark, query = url.partition("?")
        scheme, _, rest = (base + _PASSWORD_OPTION.sub("", mark + query)).partition("://")
        credentials, _, place = rest.rpartition("@")
        hosts = re.sub(r"\[[^]]*]", "", re.split("[/?]", place)[0])
        # What is no port is the start of a password, whose rest was taken for something else.
        if re.search("[/?#@]", credentials) or re.search(r":[0-9]*[^0-9,]", hosts):
            raise Refusal(
                "invalid",
                "The PostgreSQL URL has a port that is no number, or / ? # or @ in its user, password or "
                "options. Write them as %2F %3F %23 and %40, or put the password in PGPASSWORD.",
            )
        options = [option for option in query.split("&") if option]
        pairs = [option.partition("=") for option in options]
        own = {name: unquote(value) for name, _, value in pairs if name in ("board", "readers")}
        board, readers = own.get("board", ""), own.get("readers", str(_READERS))
        # Neither is quoted, since it may be the end of a password that was not escaped.
        if "board" in own and not _BOARD_NAME.fullmatch(board):
            raise Refusal("invalid", "board= in the URL must be up to 48 of a-z, 0-9 and _.")
        if not re.fullmatch("[0-9]{1,2}", readers) or int(readers) < 2:
            raise Refusal("invalid", "readers= in the URL must be a number from 2 to 99.")
        query = "&".join("".join(pair) for pair in pairs if pair[0] not in own)
        return cls(
            for_libpq=f"{base}?{query}" if query else base,
            shown=f"{scheme}://{place.partition('?')[0]}" + (f"?board={board}" if board else ""),
            board=board,
            readers=int(readers),
            secrets=tuple(filter(None, (credentials.partition(":")[2], *_PASSWORD_OPTION.findall(url)))),
        )

    def explain(self, error: Exception) -> str:
        """libpq repeats whatever it cannot parse."""
        text = str(error)
        for secret in self.secrets:
            text = text.replace(secret, "...")
        return text.strip().partition("\n")[0]
