"""A real git repository, and work in it that is handed in for review."""

import subprocess
from pathlib import Path

from tallyboard.board.workspace.git import find_checkout
from tallyboard.fleet.evidence import diff
from tallyboard.fleet.evidence.change import Work
from tests.support.landing import TARGET

COMMIT = "git add -A && git commit -qm work"


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, capture_output=True, text=True).stdout.strip()


def start(tmp_path, monkeypatch, *options):
    """Makes one with a target, and changes to it."""
    (tmp_path / "gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("OUT", str(tmp_path))
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    sh(f"git init -q -b main {' '.join(options)}; seq 20 > f; {COMMIT}; git branch {TARGET}")


def on(start_point, script):
    """Gives the last commit that the script makes, on no branch."""
    return sh(f"git switch -q --detach {start_point}; {script}; git rev-parse HEAD; git switch -q main")


async def submit(world, task_id, commit, base=None, target=TARGET, **fields):
    """Gives the task as it was claimed."""
    if task_id not in await world.states():
        await world.add(task_id, **{"review": True} | fields)
    ann = world.agent("ann")
    task = (await ann.claim_task(id=task_id))["task"]
    where = {"target": target, "branch": f"task/{task_id}", "base": base or sh(f"git rev-parse {TARGET}")}
    assert (await ann.start_branch(id=task_id, fence=task["fence"], **where))["ok"]
    assert (await ann.end(task, git={"branch": where["branch"], "commit": commit}))["ok"]
    return task


async def diff_between(*trees, only=None):
    """From the first to the last of a commit for each, which gives a mode and content for each path."""
    stream = [b"reset refs/heads/made\n"]
    for tree in trees:
        stream.append(b"commit refs/heads/made\ncommitter T <t@example.com> 0 +0000\ndata 0\ndeleteall\n")
        for name, (mode, content) in tree.items():
            quoted = b"".join(b"\\%03o" % byte for byte in name)
            stream.append(b'M %s inline "%s"\ndata %d\n%s\n' % (mode, quoted, len(content), content))
    subprocess.run(["git", "fast-import", "--quiet", "--force"], input=b"".join(stream), check=True)
    work = Work(*sh(f"git rev-parse made made~{len(trees) - 1}").split())
    return await diff.read(find_checkout(Path.cwd()), work, only)
