import os
import plistlib
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tallyboard.fleet.admin import service, supervisors
from tallyboard.fleet.admin.update.package import Package
from tests.support import endpoints
from tests.support.processes import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    """Stand-ins come first on the path, the home folder is a throwaway, and the project's name is awkward."""
    folder, project = tmp_path / "stand-ins", tmp_path / 'my "50%h" $shop'
    folder.mkdir()
    project.mkdir()
    for name in ("systemctl", "launchctl"):
        script = (
            f"#!/bin/sh\nexec '{sys.executable}' -P '{ROOT}/tests/support/supervisor.py' '{folder}' {name}"
        )
        (folder / name).write_text(script + ' "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(supervisors, "NATIVE", "systemd")
    monkeypatch.chdir(project)
    yield folder
    if (folder / "pid").exists():
        subprocess.run([folder / "systemctl", "stop"], check=True)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def refused(cli, *arguments):
    result = cli.run("service", *arguments)
    assert result.exit_code == 1, result.output
    return result.stderr


def grants(cli):
    return [grant["state"] for grant in cli.json("grants")["grants"]]


@pytest.mark.parametrize(("supervisor", "state"), [("systemd", "active"), ("launchd", "running")])
def test_a_service_is_installed_answers_and_is_removed(
    cli, notes, port, supervisor, state, caplog, monkeypatch
):
    monkeypatch.setattr(supervisors, "NATIVE", supervisor)
    made = cli.json("service", "install", "--port", port, "--tools", "store")
    file = Path(made["file"])
    assert (made["state"], file.stat().st_mode & 0o777) == (state, 0o600)
    assert "with 6 tools" in cli("service", "status")
    assert "tbk_" not in file.read_text()
    assert " enable " in (notes / "calls").read_text()

    # The supervisor still calls it running, and only a handshake can tell.
    cli("revoke", cli.json("grants")["grants"][0]["name"])
    assert "fails the MCP handshake" in refused(cli, "status")
    first = (notes / "pid").read_text()
    assert cli.json("service", "install") == made
    assert (notes / "pid").read_text() != first

    subprocess.run([notes / "systemctl", "stop"], check=True)
    assert "Nothing answers" in refused(cli, "status")
    with monkeypatch.context() as alone:
        alone.setenv("PATH", str(notes))
        assert "fix: tallyboard service install" in cli.run("doctor").stdout
    assert [line.split()[-1] for line in cli("logs").split("\n") if "serve[" in line] == [
        "started",
        "stopped",
    ] * 2

    cli("service", "uninstall")
    assert (file.exists(), grants(cli)) == (False, ["revoked"])
    assert "has no service" in refused(cli, "status")
    assert "has no service" in cli("service", "uninstall")
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def test_an_install_that_fails_leaves_no_service(cli, notes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        install = ("install", "--port", port)
        assert "is in use" in refused(cli, *install)
    (notes / "refuse-enable").touch()
    assert "Failed to enable: no luck" in refused(cli, *install)
    assert not Path(cli.json("service", *install, "--dry-run")["file"]).exists()
    assert grants(cli) == ["revoked"]
    assert "has no service" in refused(cli, "status")


def test_a_system_with_no_supervisor_is_told_what_to_do(cli, port, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert "run `tallyboard serve`" in refused(cli, "install", "--port", port)
    assert grants(cli) == []


def test_a_path_cannot_add_a_line_to_the_unit(bare_cli, port):
    bare_cli("init", "--board", "a\nExecStartPre=b")
    assert "line break" in refused(bare_cli, "install", "--port", port, "--board", "a\nExecStartPre=b")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_itself_finds_nothing_wrong_with_the_unit(cli, tmp_path):
    made = cli.json("service", "install", "--dry-run")
    unit = tmp_path / Path(made["file"]).name
    unit.write_text(made["text"])
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]) == (0, [])


@pytest.mark.parametrize("supervisor", ["systemd", "launchd"])
def test_a_service_keeps_supervise_running_and_sending_notices(present, cli, notes, supervisor, monkeypatch):
    monkeypatch.setattr(supervisors, "NATIVE", supervisor)
    monkeypatch.setattr(service, "SETTLE_S", 0)
    Path("tallyboard.toml").write_text("[notify]\ngather = 0\n")
    cli.call("say", to=["operator"], body="Are you there?")
    with endpoints.http() as endpoint:
        monkeypatch.setenv("TALLYBOARD_NOTIFY_URLS", f"json://{endpoint.address}/s3cret%41\n")
        assert "s3cret" not in cli("service", "install", "--supervise", "--dry-run")
        file = Path(cli.json("service", "install", "--supervise")["file"])
        assert file.stat().st_mode & 0o777 == 0o600
        assert "Are you there?" in endpoint.next().json["message"]
        assert cli.json("service", "status", "--supervise")["ok"]
        assert "has no service" in refused(cli, "status")

        subprocess.run([notes / "systemctl", "stop"], check=True)
        assert "supervise was interrupted" in endpoint.next().json["title"]
    assert "Run `tallyboard supervise`" in refused(cli, "status", "--supervise")
    assert "--supervise" in cli.run("service", "uninstall").stderr
    cli("service", "uninstall", "--supervise")
    assert not file.exists()


@pytest.fixture
def from_git(monkeypatch, tmp_path):
    """As if pip had installed it from a git URL. Setting `commit_id` stands for an upgrade."""
    vcs = {"vcs": "git", "commit_id": "a" * 40}
    origin = {"url": "https://ann:s3cret-word@git.invalid/tallyboard", "vcs_info": vcs}
    package = Package("0.2.0", Path(sysconfig.get_path("purelib")), "pip", origin, "", {})
    monkeypatch.setattr(Package, "read", lambda: package)
    return vcs


@pytest.mark.parametrize("supervisor", ["systemd", "launchd"])
def test_updates_are_scheduled_and_removed(cli, from_git, supervisor, monkeypatch):
    monkeypatch.setattr(supervisors, "NATIVE", supervisor)
    monkeypatch.setenv("PIP_INDEX_URL", "https://ann:s3cret-word@index.invalid/simple")
    install = ("service", "install", "--auto-update")
    assert "s3cret" not in cli(*install, "--dry-run") + cli(*install)
    file = Path(cli.json("service", "status", "--auto-update")["file"])
    written = sorted(file.parent.iterdir())
    assert {one.stat().st_mode & 0o777 for one in written} == {0o600}
    assert "s3cret" in written[0].read_text()
    if supervisor == "launchd":
        agent = plistlib.loads(file.read_bytes())
        assert (agent["ProgramArguments"][-1], agent["StartCalendarInterval"]["Hour"]) == ("update", 12)
        assert not agent.keys() & {"KeepAlive", "RunAtLoad"}
    elif shutil.which("systemd-analyze"):
        done = subprocess.run(
            ["systemd-analyze", "verify", "--man=no", *written], capture_output=True, text=True
        )
        assert (done.returncode, file.stem in done.stderr) == (0, False)

    Package.read().origin.clear()
    assert "No source is on record" in cli.run("update").stderr
    assert "The last update failed. No source" in refused(cli, "status", "--auto-update")
    assert "No source is on record" in refused(cli, *install[1:])
    if supervisor == "systemd":
        assert "The last update failed" in cli.run("doctor").stdout

    cli("service", "uninstall", *["--auto-update"] * (supervisor == "launchd"))
    assert list(file.parent.iterdir()) == []
    assert "No update is scheduled" in refused(cli, "status", "--auto-update")


@pytest.mark.parametrize("supervisor", ["systemd", "launchd"])
def test_a_service_restarts_once_for_a_new_version(cli, notes, from_git, supervisor, monkeypatch):
    def restarted():
        before = (notes / "pid").read_text()
        reply = cli.json("update", "--refresh")
        assert bool(reply["restarted"]) == ((notes / "pid").read_text() != before)
        return reply["restarted"]

    monkeypatch.setattr(supervisors, "NATIVE", supervisor)
    monkeypatch.setattr(service, "SETTLE_S", 0)
    file = cli.json("service", "install", "--supervise")["file"]
    assert restarted() == []

    from_git["commit_id"] = "b" * 40
    with monkeypatch.context() as other:
        other.setattr(sys, "executable", "/another/installation/bin/python")
        assert restarted() == []
    refusing = notes / f"refuse-{'restart' if supervisor == 'systemd' else 'kickstart'}"
    refusing.touch()
    failed = cli.run("update", "--refresh")
    assert (failed.exit_code, "did not restart" in failed.stderr) == (1, True)
    refusing.unlink()
    assert (restarted(), restarted()) == ([file], [])

    from_git["commit_id"] = "c" * 40
    subprocess.run([notes / "systemctl", "stop"], check=True)
    assert (cli.json("update", "--refresh")["restarted"], (notes / "pid").exists()) == ([], False)
