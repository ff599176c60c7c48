import pytest

from tests.integration.cluster import Cluster, cleared_afterwards


@pytest.fixture
def cluster(plane):
    """On the plane that the test's module starts."""
    with cleared_afterwards(Cluster(plane)) as cluster:
        yield cluster
