"""The installed package, as its own metadata describes it."""

import hashlib
import json
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

NAME = "tallyboard"

_OF_AN_EXTRA = re.compile(r"""([\w.-]+).*;.*\bextra == ["']([\w.-]+)["']""")


class Package(NamedTuple):
    number: str
    # The folder that it is installed in.
    site: Path
    installer: str
    # Its direct_url.json. What came from an index has none.
    origin: dict[str, Any]
    # A hash of its files' hashes.
    digest: str
    # The packages that each extra asks for.
    extras: dict[str, list[str]]

    @classmethod
    def read(cls, site: Path | None = None) -> "Package":
        found = next(iter(metadata.distributions(name=NAME, path=[str(site)] if site else sys.path)), None)
        if found is None:
            raise metadata.PackageNotFoundError(NAME)
        origin, extras = {}, dict[str, list[str]]()
        with suppress(ValueError, TypeError):
            origin = dict(json.loads(found.read_text("direct_url.json") or ""))
        for match in filter(None, map(_OF_AN_EXTRA.match, found.requires or ())):
            extras.setdefault(match[2], []).append(match[1])
        files = sorted(
            f"{one} {one.hash.value}" for one in found.files or () if one.hash and one.parts[0] == NAME
        )
        return cls(
            found.version,
            Path(str(found.locate_file(""))),
            (found.read_text("INSTALLER") or "").strip(),
            origin,
            hashlib.sha256("\n".join(files).encode()).hexdigest(),
            extras,
        )

    @property
    def vcs(self) -> dict[str, str]:
        return dict(self.origin.get("vcs_info", {}))

    @property
    def is_editable(self) -> bool:
        return bool(self.origin.get("dir_info", {}).get("editable"))

    @property
    def version(self) -> str:
        """Most commits keep the number, so the commit counts too, or the files where there is none."""
        commit = self.vcs.get("commit_id")
        return f"{self.number} ({f'commit {commit[:12]}' if commit else f'files {self.digest[:12]}'})"

    @property
    def source(self) -> str:
        """As an installer takes it."""
        url = str(self.origin["url"])
        if self.vcs:
            revision = self.vcs.get("requested_revision")
            url = f"{self.vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
        return url + (f"#subdirectory={self.origin['subdirectory']}" if "subdirectory" in self.origin else "")

    @property
    def requirement(self) -> str:
        """pip and `uv pip` record no extras, so one counts if all its packages are installed."""
        extras = ",".join(name for name, wanted in self.extras.items() if all(map(_is_installed, wanted)))
        # Older releases of pip want a host in a git URL that follows a name.
        source = self.source.replace("+file:///", "+file://localhost/", 1)
        return f"{NAME}{extras and f'[{extras}]'} @ {source}"


def _is_installed(name: str) -> bool:
    return any(True for _ in metadata.distributions(name=name))
