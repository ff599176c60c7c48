import pytest

from capacitybuffer.model.kinds import NODE
from capacitybuffer.providers.vke.catalogue import Catalogue
from capacitybuffer.providers.vke.config import VKEConfig
from capacitybuffer.providers.vke.reservations import fresh_node
from capacitybuffer.providers.vke.vci import GIB
from tests.objects import buffered, message, node, pod, reason, shape
from tests.offline import only_status, planner_of

VPC_CNI = {"network": {"model": "vpc-cni"}}
ENI_IP, BRANCH = "vke.volcengine.com/eni-ip", "vke.volcengine.com/branch-eni"
TRUNK_TYPE = {"ecsInstanceTypes": [{"name": "ecs.g3i.xlarge", "enis": 4, "ipsPerENI": 15, "branchENIs": 10}]}


def slots(*objects, config=VPC_CNI, **spec):
    return only_status(*objects, *buffered("web", shape(**spec), 500), config=config)["readyReplicas"]


def with_trunk(body, annotation):
    body["metadata"]["annotations"] = {"k8s.volcengine.com/trunk-eni": annotation}
    return body


@pytest.mark.parametrize(
    ("instance_type", "density"), [("ecs.g3i.large", 13), ("ecs.g3i.xlarge", 46), ("ecs.g1ie.large", 7)]
)
def test_the_user_gets_the_formula_less_the_add_on(instance_type, density):
    assert slots(node("a", type=instance_type)) == density - 1


def test_trunk_eni():
    assert slots(with_trunk(node("a", type="ecs.g3i.xlarge"), '{"branchLimit": 10}')) == 40
    assert slots(with_trunk(node("a", type="ecs.g3i.xlarge", more={BRANCH: "7"}), "not json")) == 37
    assert (
        slots(node("a", type="ecs.g3i.xlarge"), config=TRUNK_TYPE | {"network": {"model": "vpc-cni", "trunkENI": True}})
        == 40
    )
    assert slots(node("a", type="ecs.g3i.xlarge"), config=TRUNK_TYPE | VPC_CNI) == 45
    assert slots(node("a", type="ecs.g3i.large"), config={"network": {"model": "vpc-cni", "trunkENI": True}}) == 12


def test_max_pods_and_addresses_are_two_budgets():
    on_host, finished = (
        pod("cello", shape(hostNetwork=True), "a"),
        pod("done", shape(), "a") | {"status": {"phase": "Failed"}},
    )
    assert slots(node("a", type="ecs.g3i.large"), on_host, finished, pod("app", shape(), "a")) == 11
    assert slots(node("a", type="ecs.g3i.large", pods="10"), on_host) == 9
    assert slots(node("a", type="ecs.g3i.large", pods="30"), on_host, hostNetwork=True) == 29


def test_advertised_addresses_cap_the_formula_and_reveal_the_model():
    assert slots(node("a", type="ecs.g3i.xlarge", more={ENI_IP: "10", BRANCH: "2"}), config={}) == 12
    assert slots(node("a", type="ecs.g3i.large", more={ENI_IP: "99"}), config={}) == 12
    assert slots(node("a", type="ecs.g3i.large"), config={}) == 110


def test_flannel():
    flannel = {"model": "flannel", "flannelMaxPodsPerNode": 64}
    assert slots(node("a"), config={"network": flannel}) == 64
    assert slots(node("a", pods="20"), config={"network": flannel}) == 20
    assert slots(node("a", podCIDR="172.16.0.0/27"), config={"network": {"model": "flannel"}}) == 32


@pytest.mark.parametrize(
    ("replicas", "verdict"), [(12, "EnoughPodSlots"), (13, "UnknownInstanceType"), (123, "NotEnoughPodSlots")]
)
def test_an_unknown_type_matters_only_when_the_answer_depends_on_it(replicas, verdict):
    nodes = node("a", type="ecs.g3i.large"), node("b", type="ecs.new.large")
    assert reason(only_status(*nodes, *buffered("web", shape(), replicas), config=VPC_CNI), "FitsPodDensity") == verdict


def test_the_message_names_the_density():
    status = only_status(node("a", type="ecs.g3i.large"), *buffered("web", shape("10m"), 20), config=VPC_CNI)
    assert message(status).startswith("12 of 20 units fit; Pod slots run out first (ecs.g3i.large holds 12)")


def test_reservations_match_the_published_example():
    allocatable = fresh_node(Catalogue(VKEConfig()).ecs["ecs.g2i.28xlarge"]).allocatable
    assert allocatable["cpu"] == 112_000 - 2200
    assert allocatable["memory"] / GIB == pytest.approx(431.98, abs=0.01)


@pytest.mark.parametrize(("annotation", "stale"), [("example.com/load", False), ("k8s.volcengine.com/trunk-eni", True)])
def test_only_an_annotation_that_the_provider_reads_changes_a_node(annotation, stale):
    body = node("a")
    planner = planner_of(body)
    list(planner.recount())
    body["metadata"]["annotations"] = {annotation: "{}"}
    planner.snapshot.put(NODE, ("", "a"), NODE.read_json(body))
    assert planner.room_is_stale == stale
