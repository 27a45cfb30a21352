"""Stands in for a coding agent under `tallyboard work`. It only edits files.

Usage: coder.py FOLDER, where it leaves a sign of each task that it has begun.
"""

import os
import re
import signal
import sys
import time
from pathlib import Path

UNITS = Path("units.py")
LENGTHS = {"km": "1000.0", "mile": "1609.344"}
CONVERT = """\
from units import METRES


def convert(amount, unit, into):
    return amount / METRES[unit] * METRES[into]
"""
PARSE = "def parse(text):\n    amount, unit = text.split()\n"
DESCRIBE = """\
from convert import convert
from parse import parse


def describe(text, into):
    return f"{convert(*parse(text), into):.2f} {into}"
"""
TEST = """\
import unittest

from {name} import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({name}({given}), {wanted})
"""


def write(name: str, source: str, given: str, wanted: str) -> None:
    Path(f"{name}.py").write_text(source)
    Path(f"test_{name}.py").write_text(TEST.format(name=name, given=given, wanted=wanted))


def add_unit(name: str, signs: Path) -> str:
    source = UNITS.read_text()
    if "<<<<<<<" in source:
        UNITS.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", source))
        return "Resolved the conflict, and kept both units."
    # Neither may land before the other has its branch, or there would be no conflict.
    while not all((signs / other).exists() for other in LENGTHS):
        time.sleep(0.05)
    UNITS.write_text(source.replace("}\n", f'    "{name}": {LENGTHS[name]},\n}}\n'))
    return f"Added {name}."


def convert(handover: str) -> str:
    if "AssertionError" not in handover:
        write("convert", CONVERT, '2, "m", "cm"', "200")
        return "Wrote convert."
    source = Path("convert.py")
    source.write_text(source.read_text().replace("/ METRES[unit] *", "* METRES[unit] /"))
    return "Fixed the formula, after reading the failed check."


def parse(signs: Path) -> str:
    source = Path("parse.py")
    if not source.exists():
        source.write_text(PARSE)
        (signs / "pid").write_text(f"{os.getpid()}\n")
        signal.pause()
    write("parse", f"{source.read_text()}    return float(amount), unit\n", '"5 km"', '(5, "km")')
    return "Finished the half that the killed worker had left."


def describe() -> str:
    write("describe", DESCRIBE, '"1 mile", "km"', '"1.61 km"')
    return "Wrote describe, on top of the other four."


if __name__ == "__main__":
    task, folder = os.environ["TALLYBOARD_TASK_ID"], Path(sys.argv[1])
    (folder / task).touch()
    if task in LENGTHS:
        print(add_unit(task, folder))
    elif task == "convert":
        print(convert(sys.stdin.read()))
    else:
        print(parse(folder) if task == "parse" else describe())
