"""Settings and fixtures for the tests and the docstring examples."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def world():
    from worlds import ladder

    return ladder()


@pytest.fixture(scope="session")
def pilot(world):
    return world.deploy("pilot", 2500, 0)


@pytest.fixture(scope="session")
def fitted(pilot):
    from worlds import learner

    return learner().fit(*pilot)
