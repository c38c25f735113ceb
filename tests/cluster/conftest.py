"""Two Ray nodes. Start pytest through `isolated`, which cuts off the network."""

import pytest
from local_cluster import local_cluster


@pytest.fixture(scope="session")
def cluster():
    with local_cluster() as started:
        yield started
