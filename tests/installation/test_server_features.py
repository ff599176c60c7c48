"""An API server that has image volumes, and one that does not serve DRA."""

import pytest

from capacitybuffer.sandbox.api import Refused
from tests.claim_objects import with_devices
from tests.integration.cluster import PLACEHOLDERS, Cluster, cleared_afterwards, eventually
from tests.integration.image_volumes import a_restart_writes_nothing, pulled, pulling, says, try_an_image_volume
from tests.integration.plane import audited_plane
from tests.objects import buffered, message, node, shape, thing

ADMISSION = "admissionregistration.k8s.io/v1"


@pytest.fixture
def cluster(tmp_path, flag):
    with audited_plane(tmp_path, flag) as plane, cleared_afterwards(Cluster(plane)) as cluster:
        yield cluster


@pytest.mark.parametrize("flag", ["--feature-gates=ImageVolume=true"])
def test_image_volumes_pass_pod_security_and_a_policy_that_refuses_them_costs_no_room(cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = {"expression": "!has(object.spec.volumes) || object.spec.volumes.all(v, !has(v.image))", "message": "no!"}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    policy = thing(ADMISSION, "ValidatingAdmissionPolicy", "plain", spec=spec)
    spec = {"policyName": "plain", "validationActions": ["Deny"]}
    binding = thing(ADMISSION, "ValidatingAdmissionPolicyBinding", "plain", spec=spec)

    def is_refused():
        try:
            return not try_an_image_volume(cluster, cluster.namespace)
        except Refused as refused:
            return "no!" in str(refused)

    cluster.create(node("a", "3"), *pulling("init:1"))
    operator = cluster.operator()
    says(cluster, "Placeholders pull the unit's 2 images")
    assert pulled(cluster) == [["app", "init:1"]] * 3
    a_restart_writes_nothing(cluster, operator)

    cluster.call("POST", f"/apis/{ADMISSION}/validatingadmissionpolicies", policy)
    cluster.call("POST", f"/apis/{ADMISSION}/validatingadmissionpolicybindings", binding)
    eventually(is_refused)
    own = pulling("init:2")[0]
    cluster.patch(own, {"template": own["template"]})
    says(cluster, "image volumes are refused")
    eventually(lambda: pulled(cluster) == [[]] * 3)

    cluster.call("DELETE", f"/apis/{ADMISSION}/validatingadmissionpolicybindings/plain")
    eventually(lambda: pulled(cluster) == [["app", "init:2"]] * 3 and len(cluster.pods(PLACEHOLDERS)) == 3, 60)


@pytest.mark.parametrize("flag", ["--runtime-config=resource.k8s.io/v1=false"])
def test_a_cluster_that_allocates_no_devices_says_so(cluster):
    operator = cluster.operator()
    cluster.create(node("a"), *buffered("ml", with_devices("two"), 1), *buffered("web", shape("1"), 2))
    cluster.create(
        node("b", more={"example.com/gpu": "1"}), *buffered("gpu", shape(limits={"example.com/gpu": "1"}), 2)
    )
    cluster.expect("web", readyReplicas=2)
    cluster.expect("gpu", readyReplicas=1)
    assert "must serve resource.k8s.io/v1" in message(cluster.expect("ml", readyReplicas=0))
    assert "must serve" in cluster.command("explain", "ml", f"--namespace={cluster.namespace}").stdout
    assert operator.get("/readyz")[0] == 200
