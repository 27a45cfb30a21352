"""Which tool installed the package, and the commands by which it upgrades from the same source."""

import json
import shutil
import site
import sys
import sysconfig
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tallyboard.fleet.admin.update.package import NAME, Package
from tallyboard.fleet.admin.update.redaction import redact
from tallyboard.kernel import Refusal

_THEN = "then run `tallyboard update --refresh`"
# Without it, pip keeps what is installed if the number is the same.
_FORCE = ("install", "--force-reinstall", "--no-deps")


class Installer(NamedTuple):
    name: str
    # Each runs only if those before it left the version as it was.
    commands: Sequence[Sequence[str]]
    # What the commands may change.
    paths: Sequence[Path]
    environment: Mapping[str, str] = {}
    # The source in the tool's own record, which may have credentials.
    recorded: str = ""


def find(package: Package, prefix: Path) -> Installer:
    _check_source(package)
    try:
        if (record := prefix / "pipx_metadata.json").exists():
            found = _pipx(package, record)
        elif (record := prefix / "uv-receipt.toml").exists():
            found = _uv_tool(record)
        else:
            found = _pip(package, prefix)
    except (ValueError, LookupError, TypeError):
        raise Refusal(
            "invalid", f"{record} cannot be understood. Install Tallyboard again, {_THEN}."
        ) from None
    if not shutil.which(program := found.commands[0][0]):
        raise Refusal(
            "unavailable",
            f"{found.name} installed Tallyboard, but {program} is not on the PATH. Put it there.",
        )
    return found


def _check_source(package: Package) -> None:
    if not isinstance(package.origin.get("url"), str):
        raise _no_source()
    url = urlsplit(package.origin["url"])
    if package.is_editable:
        raise Refusal(
            "invalid",
            f"This is an editable install, which runs the code in {unquote(url.path)}. "
            f"Update that folder and install it again, {_THEN}.",
        )
    if url.scheme == "file" and not Path(unquote(url.path)).exists():
        raise Refusal(
            "not_found",
            f"Tallyboard was installed from {redact(package.source)}, which is gone. "
            f"Install it again from where it is now, {_THEN}.",
        )


def _no_source() -> Refusal:
    return Refusal(
        "invalid",
        "No source is on record for this installation, and a package of the same name in an index may be "
        f"a stranger's. Install it again from a git URL, a folder or a file, {_THEN}.",
    )


def _not_ours(why: str) -> Refusal:
    return Refusal("invalid", f"{why}. Upgrade it the way that it was installed, {_THEN}.")


def _pipx(package: Package, record: Path) -> Installer:
    prefix, main = record.parent, json.loads(record.read_bytes())["main_package"]
    if main["package"] != NAME or prefix.parent.name != "venvs":
        raise _not_ours("Tallyboard runs in pipx's cache, or in another program's environment")
    if "/" not in (recorded := main["package_or_url"]):
        raise _no_source()
    if main.get("pinned") or main.get("lock_file"):
        raise Refusal(
            "invalid",
            f"pipx has pinned or locked {prefix.name}. Lift that, as with `pipx unpin {prefix.name}`.",
        )
    commands = [["pipx", "upgrade", prefix.name]]
    if package.installer == "pip" and "dir_info" not in package.origin:
        # Not through --pip-args, which would replace the recorded ones for good.
        commands.append(["pipx", "runpip", prefix.name, *_FORCE, *main["pip_args"], recorded])
    # Or it could upgrade another installation of the same name.
    return Installer("pipx", commands, [prefix], {"PIPX_HOME": str(prefix.parents[1])}, recorded)


def _uv_tool(record: Path) -> Installer:
    prefix, tool = record.parent, tomllib.loads(record.read_text("utf-8"))["tool"]
    main = tool["requirements"][0]
    if main["name"] != NAME:
        raise _not_ours("Tallyboard runs in another program's environment")
    recorded = next((main[kind] for kind in ("git", "url", "path", "directory") if kind in main), None)
    if recorded is None:
        raise _no_source()
    links = [Path(one["install-path"]) for one in tool["entrypoints"]]
    return Installer(
        "uv tool",
        [["uv", "tool", "upgrade", "--reinstall-package", NAME, NAME]],
        [prefix, *links],
        {"UV_TOOL_DIR": str(prefix.parent), "UV_TOOL_BIN_DIR": str(links[0].parent)},
        recorded,
    )


def _pip(package: Package, prefix: Path) -> Installer:
    is_users = package.site.resolve() == Path(site.getusersitepackages()).resolve()
    paths = sysconfig.get_paths(sysconfig.get_preferred_scheme("user" if is_users else "prefix"))
    if package.installer not in ("pip", "uv"):
        raise _not_ours(f"Tallyboard was installed by {package.installer or 'a tool that left no name'}")
    if package.site.resolve() != Path(paths["purelib"]).resolve() or prefix.parent.name.startswith(
        "archive-v"
    ):
        raise _not_ours(
            f"Tallyboard is in {package.site}, which is uv's cache or not this Python's own folder"
        )
    changing = [*{package.site.resolve(), Path(paths["platlib"]).resolve()}, Path(paths["scripts"], NAME)]
    if package.installer == "uv":
        only_ours = ("--upgrade-package", NAME, "--reinstall-package", NAME)
        command = ["uv", "pip", "install", "--python", sys.executable, *only_ours, package.requirement]
        return Installer("uv pip", [command], changing)
    pip, what = (sys.executable, "-P", "-m", "pip"), [*["--user"] * is_users, package.requirement]
    commands = [[*pip, "install", "--upgrade", *what], [*pip, *_FORCE, *what]]
    return Installer("pip", commands[:1] if "dir_info" in package.origin else commands, changing)
