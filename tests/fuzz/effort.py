"""How hard the targets try: a few fixed examples in `make test`, many fresh ones in `make fuzz`."""

import os

import pytest
from hypothesis import HealthCheck, seed, settings

TIMES = int(os.environ.get("TALLYBOARD_FUZZ_TIMES", "1"))
SEED = int(os.environ.get("TALLYBOARD_FUZZ_SEED", "0"))


def examples(count):
    tried = settings(max_examples=count * TIMES, derandomize=False, suppress_health_check=list(HealthCheck))
    return lambda test: seed(SEED)(tried(test))


def seeds(count):
    """For a target that draws from `random.Random`, being too large for Hypothesis to shrink."""
    return pytest.mark.parametrize("seed", range(SEED, SEED + count * TIMES))
