import pytest

import deepsym
from tests.support.greenhouse import Greenhouse


@pytest.fixture(scope="session")
def greenhouse_model():
    return deepsym.learn(deepsym.collect(Greenhouse(), 900))
