import contextlib

import pytest

from capacitybuffer.sandbox.api import Refused
from tests.integration.cluster import Cluster
from tests.integration.plane import audited_plane
from tests.integration.proxy import Proxy


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    """The only cluster that these tests know of is the one started here."""
    with audited_plane(tmp_path_factory.mktemp("audit")) as plane:
        yield plane


@pytest.fixture
def cluster(plane):
    cluster = Cluster(plane)
    yield cluster
    for operator in cluster.operators:
        plane.stop(operator.process)
        print(operator.log)
    cluster.clear()
    with contextlib.suppress(Refused):
        cluster.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/capacitybuffer-system/leases/capacitybuffer")
    assert not any("Traceback" in operator.log for operator in cluster.operators)


@pytest.fixture(scope="module")
def operator(plane):
    """One for all tests of a module, where starting it would take longer than each of them."""
    owner = Cluster(plane)
    running = owner.operator()
    yield running
    plane.stop(running.process)
    owner.clear()


@pytest.fixture
def reinstall(plane):
    """For tests that change the installation."""
    yield
    plane.install()


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy
