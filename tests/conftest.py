import pytest

import deepsym
from tests.support.worlds import Blocks


@pytest.fixture(scope="session")
def blocks_log():
    return Blocks.log()


@pytest.fixture(scope="session")
def blocks_model(blocks_log):
    return deepsym.learn(blocks_log)
