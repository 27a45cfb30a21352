"""The real sentence model, from Hugging Face."""

import os

import pytest

from tallyboard.board.semantic import models
from tallyboard.kernel import Refusal


@pytest.fixture(scope="session")
def model_folder():
    try:
        return models.download()
    except Refusal as refusal:
        if os.environ.get("TALLYBOARD_TEST_NO_SKIP"):
            raise
        pytest.skip(refusal.message)
