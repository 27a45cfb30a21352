import asyncio
import json
import os
import shutil
import subprocess
import tomllib

import pytest
import yaml
from mcp import Client, StdioServerParameters

from tallyboard.fleet.clients.hooks.events import EVENTS, GONE
from tallyboard.fleet.clients.install import jsonc, launcher
from tallyboard.fleet.clients.install.config_entry import NOTICE, Unusable
from tallyboard.fleet.clients.install.file_edits import Change
from tallyboard.fleet.clients.install.status import inspect
from tests.support.projects import git, put, repository, snapshot

ALL = [word for name in EVENTS for word in ("--client", name)]
CLAUDE = ("--client", "claude")
JSONC = '// mine\n{\n\t"mcpServers": {"a": {"command": "a"}}, /* too */\n\t"hooks": {},\n}'
THEIRS = {
    "user": [
        ".copilot/mcp-config.json",
        ".gemini/settings.json",
        ".config/opencode/opencode.jsonc",
        ".cursor/hooks.json",
    ],
    "project": [".github/mcp.json", ".gemini/settings.json", "opencode.jsonc", ".cursor/hooks.json"],
}


def states(repo):
    return {finding.client: finding.state for finding in inspect(repo)}


def server(config):
    entry = json.loads(config.read_text())["mcpServers"]["tallyboard"]
    return [entry["command"], *entry["args"]]


def first_hook(settings):
    return json.loads(settings.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]


@pytest.fixture
def echo(tmp_path, monkeypatch):
    """Stands where Tallyboard's program does, and says how it was started."""
    program = put(tmp_path / "a venv/tallyboard", '#!/bin/sh\necho "$*|$(pwd -P)|$TALLYBOARD_BOARD"\n', 0o755)
    monkeypatch.setattr(launcher, "this_command", lambda: [str(program)])
    return program


def printed(line, cwd, **variables):
    done = subprocess.run(
        line,
        shell=isinstance(line, str),
        cwd=cwd,
        env=os.environ | variables,
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("scope", ["user", "project"])
def test_install_keeps_the_rest_repeats_as_nothing_and_is_undone_exactly(cli, home, repo, scope, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_TOKEN", "tb_secret")
    base = home if scope == "user" else repo
    theirs = [put(base / name, JSONC, 0o640) for name in THEIRS[scope]]
    put(base / ".claude/settings.json", '{"hooks": {"Stop": [{"hooks": [{"command": "lint"}]}]}}')
    put(base / ".codex/config.toml", '# mine\nmodel = "m"')
    for folder in (home / ".config", base / ".agents"):
        folder.mkdir(exist_ok=True)
    before = snapshot(home, repo)

    diff = cli("install", *ALL, "--scope", scope, "--dry-run")
    assert "+[mcp_servers.tallyboard]" in diff
    assert snapshot(home, repo) == before
    assert not (repo / ".git/tallyboard").exists()

    cli("install", *ALL, "--scope", scope)
    installed = snapshot(home, repo)
    assert states(repo) == dict.fromkeys(EVENTS, "installed")
    for path in theirs:
        assert "// mine" in path.read_text()
        assert "tallyboard" in str(jsonc.parse(path.read_text()).value)
        assert path.stat().st_mode & 0o777 == 0o640
    assert not any(b"tb_secret" in content for _, content in installed.values() if content)
    assert cli("install", *ALL) == "Nothing to change."
    assert cli.json("uninstall", "--dry-run")["changes"]
    assert snapshot(home, repo) == installed

    cli("uninstall")
    assert snapshot(home, repo) == before
    assert cli("uninstall") == "Nothing to change."
    assert snapshot(home, repo) == before
    monkeypatch.delenv("TALLYBOARD_TOKEN")
    assert cli.json("head")["ok"]


def test_skills_and_workers_are_well_formed(cli, home):
    cli("install", *ALL)
    pages = [*home.rglob("*.md")]
    assert len(pages) == 3 + 3 + 5
    for page in pages:
        front = yaml.safe_load(page.read_text().split("---\n")[1])
        assert front["name"] in (page.parent.name, page.name.split(".")[0])
        assert front["description"]
    worker = tomllib.loads((home / ".codex/agents/tallyboard-worker.toml").read_text())
    assert "claim_task" in worker["developer_instructions"]


def test_by_default_it_takes_the_clients_that_it_finds(cli, home, tmp_path):
    refused = cli.run("install")
    assert (refused.exit_code, "--client" in refused.stderr) == (1, True)
    (home / ".gemini").mkdir()
    put(tmp_path / "programs/codex", "", 0o755)
    assert cli.json("install")["clients"] == {"codex": "user", "gemini": "user"}


def test_a_clients_own_variable_moves_its_files(cli, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    cli("install", *CLAUDE)
    assert {path.name for path in (home / "work").iterdir()} == {
        ".claude.json",
        "settings.json",
        "skills",
        "agents",
    }


def test_a_second_profile_keeps_the_launcher_until_it_is_uninstalled_too(cli, home):
    work = {"CLAUDE_CONFIG_DIR": str(home / "work")}
    cli("install", *CLAUDE)
    cli("install", *CLAUDE, env=work)
    assert "Left ~/work/.claude.json alone" in cli("uninstall")
    assert launcher.path().exists()
    cli("uninstall", env=work)
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_link_in_the_project_leads_no_write_out_of_it(cli, home, repo):
    (repo / ".mcp.json").symlink_to(outside := put(home / "other.json", "{}"))
    result = cli.run("install", *CLAUDE, "--scope", "project")
    assert (result.exit_code, outside.read_text()) == (1, "{}")


@pytest.mark.parametrize(
    "broken",
    [b'{"hooks": ', b"{} // Claude Code takes no comments", b'{"hooks": {"Stop": 1}}', "{}".encode("utf-16")],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(cli, home, repo, broken):
    settings = put(home / ".claude/settings.json", broken)
    result = cli.run("install", *CLAUDE, "--client", "codex")
    assert (result.exit_code, settings.read_bytes()) == (1, broken)
    assert "Left ~/.claude/settings.json alone" in result.stderr
    assert states(repo) == {"claude": "unparseable", "codex": "installed"}
    cli("uninstall")
    assert settings.read_bytes() == broken


@pytest.mark.parametrize(
    ("broken", "cause"),
    [(b'{"mcpServers": null}', "mcpServers"), (b'{"hooks": 1}', "hooks"), ("{}".encode("utf-16"), "UTF-16")],
)
def test_so_is_one_that_could_take_half_and_the_cause_is_named(cli, home, broken, cause):
    settings = put(home / ".gemini/settings.json", broken)
    assert cause in cli.run("install", "--client", "gemini").stderr
    assert settings.read_bytes() == broken


def test_the_launcher_stays_while_a_broken_file_still_names_it(cli, home):
    cli("install", *CLAUDE)
    whole = (home / ".claude.json").read_text()
    put(home / ".claude.json", whole + "}")
    assert cli.run("uninstall").exit_code == 1
    assert launcher.path().exists()
    put(home / ".claude.json", whole)
    cli("uninstall")
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_what_changed_since_and_what_the_user_took_over_stay(cli, home):
    cli("install", *CLAUDE)
    config, skill = home / ".claude.json", home / ".claude/skills/tallyboard/SKILL.md"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"theme": "dark"}))
    skill.write_text(skill.read_text().replace(NOTICE, "Mine now."))
    assert "it is your own file" in cli("install", *CLAUDE)
    cli("uninstall")
    assert json.loads(config.read_text()) == {"theme": "dark"}
    assert "Mine now." in skill.read_text()


def test_links_are_written_through(cli, home):
    target = put(home / "dotfiles/claude.json", "{}\n")
    (home / ".claude.json").symlink_to(target)
    (home / ".agents/skills").mkdir(parents=True)
    (home / ".claude").mkdir()
    (home / ".claude/skills").symlink_to("../.agents/skills")
    (home / ".config").mkdir()
    before = snapshot(home)
    cli("install", *CLAUDE, "--client", "codex")
    assert "tallyboard" in target.read_text()
    cli("uninstall", *CLAUDE)
    assert (home / ".agents/skills/tallyboard/SKILL.md").exists()
    cli("uninstall")
    assert snapshot(home) == before


def test_the_diff_of_a_long_file_says_where_it_changes(tmp_path):
    old = [f"line {number}" for number in range(1, 1001)]
    new = [*old[:500], "ours", *old[500:]]
    diff = Change(tmp_path, "\n".join(old), "\n".join(new)).diff()
    assert diff.splitlines()[2:] == ["@@ -500,2 +500,3 @@", " line 500", "+ours", " line 501"]


def test_a_write_is_whole_or_not_at_all(tmp_path, monkeypatch):
    path = put(tmp_path / "files/a.json", "theirs, newer")
    with pytest.raises(Unusable, match="another program"):
        Change(path, "theirs", "ours").make()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        Change(path, "theirs, newer", "ours").make()
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("a.json", "theirs, newer")]


def test_it_starts_in_every_worktree_and_in_no_other_project(cli, home, repo, tmp_path, echo):
    cli("install", *CLAUDE, "--client", "cursor", "--tools", "worker")
    assert git("status", "--porcelain", "--ignored").stdout == ""
    git("worktree", "add", "-q", later := tmp_path / "later")
    (deep := later / "src").mkdir()
    (tmp_path / "link").symlink_to(repo)
    hook = first_hook(home / ".claude/settings.json")

    for folder in (repo, later, deep, tmp_path / "link"):
        assert (
            printed(server(home / ".claude.json"), folder, PATH="")
            == f"mcp --tools worker|{folder.resolve()}|"
        )
        assert printed(hook, folder) == f"hook claude|{folder.resolve()}|"
    assert printed(server(home / ".cursor/mcp.json"), home, CURSOR_PROJECT_DIR=str(later)).endswith(
        f"|{later}|"
    )
    assert printed(hook, repo, CURSOR_PROJECT_DIR=str(repo)) == ""
    for folder in (home, repository(tmp_path / "other"), repository(repo / "vendored")):
        assert printed(hook, folder) == ""


def test_outside_git_it_serves_the_folder_with_the_board(cli, home, tmp_path, monkeypatch, echo):
    (deep := tmp_path / "plain/deep").mkdir(parents=True)
    (tmp_path / "plainer").mkdir()
    monkeypatch.chdir(deep.parent)
    cli("install", *CLAUDE)
    monkeypatch.chdir(deep)
    assert cli("install", *CLAUDE) == "Nothing to change."
    assert [*tmp_path.rglob(".tallyboard")] == [deep.parent / ".tallyboard"]
    hook = first_hook(home / ".claude/settings.json")
    assert (printed(hook, deep), printed(hook, tmp_path / "plainer")) == (f"hook claude|{deep}|", "")


def test_two_projects_share_the_users_files_until_the_last_leaves(
    cli, home, repo, tmp_path, monkeypatch, echo
):
    cli("install", *CLAUDE)
    for name in ("deleted", "second"):
        monkeypatch.chdir(repository(tmp_path / name))
        cli("install", *CLAUDE)
    shutil.rmtree(tmp_path / "deleted")
    assert f"also installed for {repo}" in cli("uninstall")
    hook = first_hook(home / ".claude/settings.json")
    assert (printed(hook, tmp_path / "second"), printed(hook, repo)) == ("", f"hook claude|{repo}|")
    monkeypatch.chdir(repo)
    cli("uninstall")
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_the_projects_files_name_no_path_and_serve_a_whole_team(cli, home, repo, tmp_path, monkeypatch, echo):
    cli("install", *ALL)
    assert "Commit the project's files" in cli("install", *ALL, "--scope", "project")
    assert not (home / ".claude.json").exists()
    git("add", ".")
    git("commit", "-qm", "Add Tallyboard")
    assert str(tmp_path) not in git("show").stdout
    git("worktree", "add", "-q", later := tmp_path / "later")
    assert printed(server(later / ".mcp.json"), later) == f"mcp|{later}|"
    assert printed(first_hook(later / ".claude/settings.json"), later) == f"hook claude|{later}|"

    git("clone", "-q", repo, clone := tmp_path / "clone")
    assert printed(first_hook(clone / ".claude/settings.json"), clone) == ""
    assert states(clone)["claude"] == "command_not_found"
    monkeypatch.chdir(clone)
    assert cli.json("install")["clients"] == dict.fromkeys(EVENTS, "project")
    assert git("status", "--porcelain").stdout == ""
    assert printed(server(clone / ".mcp.json"), clone) == f"mcp|{clone}|"
    cli("uninstall")
    assert [path for path in clone.rglob("*") if path.is_file() and ".git" not in path.parts] == []


def test_a_board_elsewhere_is_remembered_but_no_password(cli, home, repo, echo):
    cli("install", *CLAUDE, "--board", "../common")
    assert cli("install", *CLAUDE) == "Nothing to change."
    assert printed(server(home / ".claude.json"), repo) == f"mcp|{repo}|{repo.parent / 'common'}"
    assert not (repo / ".git/tallyboard").exists()
    refused = cli.run("install", "--board", "postgresql://me:hunter2@127.0.0.1/db")
    assert (refused.exit_code, "hunter2" in refused.output, ".pgpass" in refused.stderr) == (1, False, True)


def test_each_finding_names_the_command_that_fixes_it(cli, home, repo, echo, monkeypatch):
    def fixed(state):
        (finding,) = inspect(repo)
        assert finding.state == state
        cli(*finding.fix.split()[1:])
        assert states(repo) == {"claude": "installed"}

    assert (inspect(repo), [*home.iterdir()]) == ([], [])
    (home / ".claude").mkdir()
    fixed("not_installed")
    put(home / ".claude/settings.json", "{}")
    fixed("stale")
    launcher.path().unlink()
    assert json.loads(printed(first_hook(home / ".claude/settings.json"), repo)) == {"systemMessage": GONE}
    fixed("command_not_found")
    launcher.path().chmod(0o600)
    fixed("command_not_found")
    moved = echo.rename(echo.with_name("moved"))
    assert printed(first_hook(home / ".claude/settings.json"), repo) == ""
    monkeypatch.setattr(launcher, "this_command", lambda: [str(moved)])
    fixed("command_not_found")
    put(home / ".config/tallyboard/installs.json", "[")
    assert states(repo) == {"install": "unparseable"}
    assert "is damaged" in cli.run("install").stderr


@pytest.mark.slow
async def test_an_mcp_client_gets_the_tools_here_and_none_elsewhere(cli, repo, tmp_path):
    await asyncio.to_thread(cli, "install", *CLAUDE)
    program, *arguments = inspect(repo)[0].server
    other = repository(tmp_path / "other")
    for folder, has_tools in ((repo, True), (other, False)):
        async with Client(StdioServerParameters(command=program, args=arguments, cwd=folder)) as client:
            assert bool((await client.list_tools()).tools) == has_tools
    assert not (other / ".git/tallyboard").exists()


@pytest.mark.slow
def test_installs_at_once_lose_no_project(home, tmp_path):
    projects = [repository(tmp_path / f"project-{number}") for number in range(4)]
    line = [*launcher.this_command(), "install", *CLAUDE]
    processes = [subprocess.Popen(line, cwd=project, stdout=subprocess.DEVNULL) for project in projects]
    assert [process.wait() for process in processes] == [0] * 4
    assert [states(project) for project in projects] == [{"claude": "installed"}] * 4
