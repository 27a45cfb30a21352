"""What becomes of a test whose outside program is missing."""

import os

import pytest


def require(found, missing):
    if not found:
        (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)(missing)
