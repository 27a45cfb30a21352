from itertools import count

import pytest

from tests.support.peers import paired


@pytest.fixture
def local_location(tmp_path):
    numbers = count()
    return lambda: str(tmp_path / f"board-{next(numbers)}")


@pytest.fixture
async def pair(local_location, clock, tmp_path):
    async with paired(local_location, clock, tmp_path / "shared") as pair:
        yield pair
