"""Where a peer's mail goes: a synced folder, or its server."""

import os
from urllib.parse import urlsplit

from tallyboard.board.workspace.hosts import is_loopback
from tallyboard.kernel import Refusal, quote

# The one route of a server that takes envelopes.
PATH = "/v1/mail"


def parse(given: str, is_network_private: bool = False) -> str:
    """A folder's whole path, or a server's URL without its last slash."""
    if "://" not in given and "\0" not in given:
        folder = os.path.abspath(os.path.expanduser(given))
        if not os.path.isdir(folder):
            raise Refusal("not_found", f"There is no folder {folder}. Make it, or give a URL with https://.")
        return folder
    try:
        url = urlsplit(given.strip())
        is_plain = url.scheme in ("http", "https") and url.hostname and url.port != 0 and given.isprintable()
    except ValueError:
        is_plain = False
    if not is_plain or "@" in url.netloc or url.query or url.fragment:
        # It may hold a password.
        shown = "That" if "@" in given or "?" in given else quote(given)
        raise Refusal(
            "invalid", f"{shown} is no server's address. Give one such as https://ann.example:7437."
        )
    if url.scheme == "http" and not (is_network_private or is_loopback(url.hostname)):
        raise Refusal(
            "invalid",
            "Mail would cross the network in the clear. Give an https:// URL, or add --secured-by network "
            "if that is a private one, such as a tailnet.",
        )
    return url.geturl().rstrip("/").removesuffix(PATH)
