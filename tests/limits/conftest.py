import pytest

from tests.limits.capped import MEBIBYTES
from tests.support import memory


@pytest.fixture
def capped_memory():
    """For what runs in the test's own process. Its time is capped by pytest's timeout."""
    with memory.capped(MEBIBYTES):
        yield
