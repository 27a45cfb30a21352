from click.testing import CliRunner

from tallyboard.transports.cli import SECTIONS, tallyboard


def test_each_command_is_under_one_heading():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(tallyboard.commands)


def test_help_shows_a_few_daily_commands_first():
    shown = CliRunner().invoke(tallyboard, ["--help"]).output
    heading, *lines = shown.split("\n\n")[4].splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("   ")]
    assert heading == "Daily commands:"
    assert names[0] == "install"
    assert len(names) < 10
