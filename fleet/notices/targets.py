"""Where notices go: the person's commands, and URLs for Apprise. Either may hold a secret."""

import logging
import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from tallyboard.fleet.config import FILE, Config
from tallyboard.fleet.environment import NOTIFY_URLS
from tallyboard.kernel import Refusal

_SCHEME = r"([A-Za-z][A-Za-z0-9+]{0,19})://"
# Within a URL, commas part recipients and a sender's name may have a space.
_BETWEEN_URLS = re.compile(rf"[\s,]+(?={_SCHEME.replace('(', '(?:')})")


@dataclass(frozen=True)
class Target:
    kind: Literal["command", "url"]
    # What messages call it.
    name: str
    value: str = field(repr=False)


def configured(config: Config) -> list[Target]:
    """Refuses one that could never work, while the person is still there to fix it."""
    found = []
    for number, command in enumerate(config.notify.command, 1):
        if re.match(_SCHEME, command.strip()):
            raise Refusal(
                "invalid",
                f"The command for notices is a URL. Put it in {NOTIFY_URLS}, or in `urls` under [notify].",
            )
        found.append(Target("command", f"command {number}", command))
    listed = filter(None, _BETWEEN_URLS.split(os.environ.get(NOTIFY_URLS, "").strip(" \t\r\n,")))
    for source, urls in ((FILE, config.notify.urls), (NOTIFY_URLS, listed)):
        for number, url in enumerate(map(str.strip, urls), 1):
            scheme = re.match(_SCHEME, url)
            name = f"URL {number} of {source}" + (f" ({scheme[1]})" if scheme else "")
            if service(url) is None:
                raise Refusal(
                    "invalid",
                    f"Apprise does not accept {name}. `apprise --details` lists each service's form.",
                )
            found.append(Target("url", name, url))
    return list({target.value: target for target in found}.values())


def service(url: str) -> Any:
    """Apprise's plug-in for the URL, or None."""
    try:
        import apprise
    except ImportError:
        raise Refusal(
            "unavailable", "Notices to a URL need Apprise. Run: pip install 'tallyboard[notify]'"
        ) from None
    # Its messages quote the URL, in whole or in part.
    logging.getLogger("apprise").disabled = True
    try:
        return apprise.Apprise.instantiate(url)
    except Exception:
        return None
