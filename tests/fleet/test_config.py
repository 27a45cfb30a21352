"""`tallyboard.toml`, and the flags over it."""

from pathlib import Path

import pytest

from tallyboard.board.workspace.locate import Place
from tallyboard.fleet import config
from tallyboard.fleet.admin.doctor import work_options
from tallyboard.fleet.admin.doctor.check import Subject
from tallyboard.kernel import Refusal


def load(text, **flags):
    Path("tallyboard.toml").write_text(text)
    return config.load(Path.cwd(), flags)


def test_flags_go_over_the_file_and_one_that_is_not_given_does_not():
    text = 'jobs = 4\nworktree = true\ncheck = "make test"\ntimeout = "30m"\nworktree_dir = "trees"'
    loaded = load(text, jobs=2, worktree=False, check=(), timeout_s=None)
    assert (loaded.jobs, loaded.worktree, loaded.check, loaded.timeout_s) == (2, False, ("make test",), 1800)
    assert loaded.worktree_dir == Path.cwd() / "trees"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('chek = "make"', "Did you mean 'check'?"),
        ("timeout_s = 3", "Did you mean 'timeout'?"),
        ('source = "x"', "unknown key 'source'"),
        ('check = [" "]', "bad value for check[0]: it is empty"),
        ("check = 3", "bad value for check"),
        ("jobs = 0", "bad value for jobs"),
        ("jobs = true", "bad value for jobs"),
        ('timeout = "soon"', "must be a duration"),
        ('command = ["a\\u0000"]', "bad value for command"),
        ("check = [", "cannot be read"),
        ('[gates]\nci = " "', "bad value for gates.ci.command: it is empty"),
        ('[gates]\nci = "true"\ncheck = "make"', "`check` under [gates]. Move it above"),
        ('[gates.check]\ncommand = "true"\ntimeout = 3\njobs = 2', "`jobs` under [gates.check]"),
        ('[notify]\ncommand = "true"\nmax_cost = 20', "`max_cost` under [notify]"),
        ('[gates]\n"c i" = "true"', "a gate's name is letters"),
        ('[gates.ci]\ncommand = "true"\nevry = 3', "Did you mean 'every'?"),
        ('[gates.ci]\ncommand = "true"\nevery = 0', "bad value for gates.ci.every"),
    ],
)
def test_a_mistake_in_the_file_is_refused_by_name(text, said):
    with pytest.raises(Refusal) as refused:
        load(text)
    assert said in refused.value.message


def test_an_empty_check_is_refused_since_it_would_pass_everything():
    with pytest.raises(Refusal, match="--check is empty"):
        load("", check=("make", ""))


async def test_doctor_suggests_a_check_that_it_recognises_and_finds_a_bad_file():
    async def found():
        return [one async for one in work_options.examine(Subject(None, Place.here(), 0, None))]

    assert await found() == []
    Path("Makefile").write_text("test: build\n\tpytest\n")
    assert 'check = "make test"' in (await found())[0].message
    Path("tallyboard.toml").write_text("chek = 1")
    assert (await found())[0].status == "fail"


def test_a_command_for_notices_may_stand_alone_and_is_never_shown(tmp_path):
    (tmp_path / "tallyboard.toml").write_text('notify = "curl s3cret"')
    loaded = config.load(tmp_path, {})
    assert (loaded.notify.command, "s3cret" in loaded.describe() + repr(loaded)) == (("curl s3cret",), False)
