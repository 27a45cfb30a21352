"""The examples run, and print what the pages say. CONTRIBUTING.md explains the marks."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, blocks, name

RUNNABLE = [page for page in PAGES if any(block.mark == "run" for block in blocks(page))]
PIP_INSTALL = re.compile(r"^pip install (\S+)\n", re.MULTILINE)


def install(source, site):
    """What pip would leave of a package and its entry points, without the time that a build takes."""
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    for package in source.glob("*/__init__.py"):
        shutil.copytree(package.parent, site / package.parent.name)
    info = site / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{point} = {target}\n" for point, target in points.items())
            for group, points in project.get("entry-points", {}).items()
        )
    )


def prepare(page, folder, scratch):
    """Gives the page as one shell script, and what each block must print, by the file that gets it."""
    script, expected, log = ["set -euo pipefail"], {}, None
    for number, block in enumerate(blocks(page)):
        if block.mark.startswith("file="):
            (folder / block.mark.removeprefix("file=")).write_text(block.code)
        elif block.mark == "output":
            expected[log] = block.code
        elif block.mark == "run":
            log, code = scratch / f"{number:03}.log", PIP_INSTALL.sub("", block.code)
            for source in PIP_INSTALL.findall(block.code):
                install(folder / source.replace("~/tallyboard", str(ROOT)), folder)
            if block.language == "python":
                log.with_suffix(".py").write_text(code)
                code = f"python '{log.with_suffix('.py')}'\n"
            script.append(f"{{\n{code}}} > '{log}' 2>&1")
    return "\n".join(script), expected


def matches(shown, printed):
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL) is not None


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    script, expected = prepare(page, folder, tmp_path)
    if "curl " in script and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(folder),
        "HOME": str(tmp_path),
        "no_proxy": "127.0.0.1",
        "PYTHONUNBUFFERED": "",
    }

    shell = subprocess.Popen(
        ["bash", "-c", script], cwd=folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        status = shell.wait(100)
    finally:
        # A server that an example left running.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(shell.pid, signal.SIGKILL)

    assert status == 0, "\n".join(log.read_text() for log in sorted(tmp_path.glob("*.log")))
    for log, shown in expected.items():
        assert matches(shown, log.read_text()), f"The page shows:\n{shown}\nIt printed:\n{log.read_text()}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_example_escapes_by_a_mistyped_mark(page):
    previous = None
    for block in blocks(page):
        assert re.fullmatch(
            r"\w* |(sh|python) run|text output|\w+ file=\S+", f"{block.language} {block.mark}"
        )
        assert block.mark != "output" or previous == "run"
        previous = block.mark
