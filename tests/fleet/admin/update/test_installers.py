import json
import sys
import sysconfig
from pathlib import Path

import pytest

from tallyboard.fleet.admin.update import installers, upgrade
from tallyboard.fleet.admin.update.package import Package
from tallyboard.fleet.admin.update.redaction import redact
from tallyboard.kernel import Refusal

URL = "https://git.invalid/tallyboard"
GIT = {"url": URL, "vcs_info": {"vcs": "git", "commit_id": "a" * 40, "requested_revision": "main"}}
RECEIPT = (
    '[tool]\nrequirements = [{%s}]\nentrypoints = [{name = "tallyboard", install-path = "/b/tallyboard"}]'
)


def installed(site, origin=GIT, installer="pip"):
    info = site / "tallyboard-0.2.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(
        "Name: tallyboard\nVersion: 0.2.0\nRequires-Dist: click>=8\n"
        'Requires-Dist: pytest[a]>=1; extra == "whole"\n'
        'Requires-Dist: pytest; extra == "half"\nRequires-Dist: not-installed; extra == "half"\n'
    )
    (info / "INSTALLER").write_text(f"{installer}\n")
    if origin:
        (info / "direct_url.json").write_text(origin if isinstance(origin, str) else json.dumps(origin))
    return Package.read(site)


@pytest.fixture
def find(tmp_path, monkeypatch):
    prefix = tmp_path / "tools/venvs/tallyboard-2"
    prefix.mkdir(parents=True)
    for name in ("uv", "pipx"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    def find(pipx=None, receipt=None, **about):
        if pipx is not None:
            main = {
                "package": "tallyboard",
                "package_or_url": f"tallyboard[s3] @ git+{URL}",
                "pip_args": ["-q"],
            }
            (prefix / "pipx_metadata.json").write_text(json.dumps({"main_package": main | pipx}))
        if receipt:
            (prefix / "uv-receipt.toml").write_text(RECEIPT % receipt)
        package = installed(tmp_path / "site", **about)._replace(site=Path(sysconfig.get_path("purelib")))
        return installers.find(package, prefix)

    return find


@pytest.mark.parametrize(("installer", "program"), [("pip", sys.executable), ("uv", "uv")])
def test_pip_and_uv_get_the_source_and_the_extras_that_are_installed(find, installer, program):
    commands = find(installer=installer, origin=GIT | {"subdirectory": "py"}).commands
    wanted = f"tallyboard[whole] @ git+{URL}@main#subdirectory=py"
    assert {(command[0], command[-1]) for command in commands} == {(program, wanted)}


def test_pipx_is_pointed_at_this_very_installation(find, tmp_path):
    found = find(pipx={})
    assert found.commands[0] == ["pipx", "upgrade", "tallyboard-2"]
    assert found.commands[1][-2:] == ["-q", f"tallyboard[s3] @ git+{URL}"]
    assert found.environment == {"PIPX_HOME": str(tmp_path / "tools")}


def test_uv_tool_is_pointed_at_this_very_installation(find, tmp_path):
    found = find(receipt=f'name = "tallyboard", git = "{URL}"', installer="uv")
    assert found.environment == {"UV_TOOL_DIR": str(tmp_path / "tools/venvs"), "UV_TOOL_BIN_DIR": "/b"}


@pytest.mark.parametrize(
    ("about", "said"),
    [
        ({"origin": None}, "No source"),
        ({"origin": "{half"}, "No source"),
        ({"pipx": {"package_or_url": "tallyboard[s3]"}}, "No source"),
        ({"receipt": 'name = "tallyboard"'}, "No source"),
        ({"origin": {"url": "file:///my%20code", "dir_info": {"editable": True}}}, "editable.* /my code"),
        ({"origin": {"url": "file:///no/such.whl", "archive_info": {}}}, "is gone"),
        ({"pipx": {"pinned": True}}, "pipx unpin"),
        ({"pipx": {"package": "other"}}, "another program"),
        ({"receipt": 'name = "other"'}, "another program"),
        ({"receipt": "name ="}, "cannot be understood"),
        ({"installer": "conda"}, "installed by conda"),
    ],
)
def test_what_cannot_be_upgraded_from_its_source_is_refused(find, about, said):
    with pytest.raises(Refusal, match=said):
        find(**about)


def test_a_tool_that_is_gone_is_named(find, tmp_path):
    (tmp_path / "pipx").unlink()
    with pytest.raises(Refusal, match="pipx is not on the PATH"):
        find(pipx={})


@pytest.mark.parametrize(
    "printed",
    [
        "git+https://ann:s3cret-w%40rd@host/repo@main",
        "https://s3cret-token@host/repo",
        "https://host/a.whl?sig=s3cret&b=1",
        "the password s3cret-w@rd is wrong",
        "from git+https://ann:s3cret-\n  w%40rd@host",
    ],
)
def test_credentials_are_not_shown(printed):
    assert "s3cret" not in redact(printed, ["https://ann:s3cret-w%40rd@host/repo"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "raised"), [("exit 1", Refusal), ("kill -TERM $PPID; sleep 60", KeyboardInterrupt)]
)
def test_an_installer_that_stops_half_way_is_undone(tmp_path, ending, raised):
    def contents():
        return {path: path.is_file() and (path.is_symlink(), path.read_bytes()) for path in prefix.rglob("*")}

    prefix, secret = tmp_path / "tool", "https://ann:s3cret-word@git.invalid"
    package = installed(prefix / "site-packages", {"url": URL, "archive_info": {}})
    (prefix / "record").write_text("old")
    (prefix / "link").symlink_to("record")
    before = contents()
    script = (
        f"cd '{prefix}'; echo new >record; rm -r link site-packages/*; mkdir site-packages/new; echo {secret}"
    )
    installer = installers.Installer("pipx", [["sh", "-c", f"{script}; {ending}"]], [prefix], {}, secret)
    with pytest.raises(raised) as caught:
        upgrade.upgrade(package, installer)
    assert contents() == before
    assert "s3cret" not in str(caught.value)
