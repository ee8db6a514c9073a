import pytest

from tests.support.logbook import Logbook


@pytest.fixture
def book(home):
    return Logbook(home)
