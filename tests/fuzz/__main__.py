"""The longer run: `make fuzz`. Other arguments, such as `-k imports`, go to pytest."""

import argparse
import os
import random
import sys

import pytest

from tests.support import memory

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--times", type=int, default=40, help="How many times the examples of `make test`.")
parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="To repeat a run.")
options, rest = parser.parse_known_args()

os.environ |= {"TALLYBOARD_FUZZ_TIMES": str(options.times), "TALLYBOARD_FUZZ_SEED": str(options.seed)}
os.nice(10)
memory.cap(2048)
status = pytest.main([os.path.dirname(__file__), "-q", f"--timeout={120 + 5 * options.times}", *rest])
print(f"To repeat: make fuzz ARGS='--times {options.times} --seed {options.seed}'")
sys.exit(status)
