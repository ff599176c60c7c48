import json

import pytest
import yaml

from capacitybuffer.engine.status.status import EXTRA_FIELDS
from capacitybuffer.sandbox.control_plane import shipped
from tests.integration.chosen_namespaces import RBAC, binding
from tests.integration.cluster import Cluster, cleared_afterwards
from tests.integration.plane import audited_plane
from tests.integration.proxy import Proxy
from tests.objects import node, thing


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    """The only cluster that these tests know of is the one started here."""
    with audited_plane(tmp_path_factory.mktemp("audit")) as plane:
        yield plane


@pytest.fixture
def cluster(plane):
    with cleared_afterwards(Cluster(plane)) as cluster:
        yield cluster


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


@pytest.fixture
def other(cluster, reinstall):
    """A second namespace, where the operator has no access yet."""
    cluster.delete(thing(RBAC, "ClusterRoleBinding", "capacitybuffer-tenant"))
    cluster.create(binding(), node("a"))
    return cluster.new_namespace()


@pytest.fixture(params=["our CRD", "a CRD without our fields", "the same, unreadable"])
def extra_fields_kept(request, cluster, reinstall):
    if request.param != "our CRD":
        crd = json.loads(json.dumps(yaml.safe_load((shipped("crds") / "capacitybuffers.yaml").read_text())))
        for version in crd["spec"]["versions"]:
            del version["subresources"]["scale"]
            for name in EXTRA_FIELDS:
                del version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"][name]
        cluster.kubectl("apply", "-f", "-", stdin=json.dumps(crd))
    if "unreadable" in request.param:
        cluster.kubectl(
            "patch", "clusterrole", "capacitybuffer-cluster", "--type=json", '-p=[{"op":"remove","path":"/rules/5"}]'
        )
    return request.param
