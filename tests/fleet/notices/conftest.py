import pytest

from tallyboard.fleet.notices import notifier


@pytest.fixture
def patient(monkeypatch):
    """A run waits for its last notice, however busy the machine is."""
    monkeypatch.setattr(notifier, "LAST_LOOK_S", 90)
    monkeypatch.setattr(notifier, "LINGER_S", 90)
