"""The policy that refuses the operator real Pods: under other names, beside other users, and when it is gone."""

import asyncio
import json

import pytest
import yaml
from prometheus_client import CollectorRegistry

from capacitybuffer.controller.guard import PROBE_NAME, GuardCheck
from capacitybuffer.kube.client import Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.model.config.placeholders import Placeholders
from capacitybuffer.model.kinds import POD
from capacitybuffer.sandbox.api import Refused
from capacitybuffer.sandbox.binaries import SandboxError
from tests.integration.cluster import PLACEHOLDERS, cleared_afterwards, eventually
from tests.integration.installs import BareCluster, Install, bare_plane
from tests.manifests import CHART, ToolFailed, helm, kustomize, only, overlay
from tests.objects import HOLD, buffered, node, pod, quota, shape, thing

POLICY = "infra-capacitybuffer-dry-run-only-a"
RENAMED = {
    "namePrefix": "infra-",
    "nameSuffix": "-a",
    "namespace": "platform",
    "images": [{"name": "registry.k8s.io/pause", "newName": "mirror/pause"}],
    # A local process stands in for the Pods, which would only take room.
    "replicas": [{"name": "capacitybuffer", "count": 0}],
}


@pytest.fixture(scope="module")
def plane():
    with bare_plane() as plane:
        yield plane


@pytest.fixture
def cluster(plane):
    with cleared_afterwards(BareCluster(plane)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def policy(plane, tmp_path_factory):
    """Installs everything once, and gives the policy and its binding for putting them back."""
    folder = overlay(tmp_path_factory.mktemp("overlay"), **RENAMED)
    plane.kubectl("apply", "-k", folder)
    return yaml.safe_dump_all(only(kustomize(folder), "Policy", "PolicyBinding").values())


@pytest.fixture
def renamed(cluster, policy):
    cluster.plane.kubectl("apply", "-f", "-", stdin=policy)
    install = Install(cluster, "platform")
    # The server goes on enforcing the last test's damaged policy for a moment.
    eventually(lambda: is_refused(install) and check_once(install) == "enforced")
    return install


def is_refused(install):
    """Whether the install's account is refused a real Pod."""
    body = pod("real", shape())
    try:
        install.api.call("POST", POD.path(install.cluster.namespace), body)
    except Refused as refusal:
        assert "only as a dry run" in str(refusal)
        return True
    install.cluster.delete(body)
    return False


def check_once(install):
    async def check():
        async with Client(Credentials(install.kubeconfig, None)) as client:
            result = await GuardCheck(client, CollectorRegistry(), Placeholders(), []).check()
            return result and result.state

    return asyncio.run(check())


def has_no_probe(plane):
    return plane.api.items(POD, query=f"fieldSelector=metadata.name={PROBE_NAME}") == []


# It comes first, so that its plane has gone before the one for the others starts.
def test_without_admission_policies_the_chart_installs_nothing_and_kustomizes_install_says_so(tmp_path):
    kinds = "validatingadmissionpolicies", "validatingadmissionpolicybindings"
    unserved = ",".join(f"admissionregistration.k8s.io/v1/{kind}=false" for kind in kinds)
    flags = f"--runtime-config={unserved}", "--disable-admission-plugins=ValidatingAdmissionPolicy"
    with bare_plane(*flags) as plane:
        with pytest.raises(ToolFailed, match="serves no ValidatingAdmissionPolicy"):
            helm("install", "cb", CHART, f"--kubeconfig={plane.kubeconfig}", "--namespace=default")
        assert "capacitybuffer" not in plane.kubectl("get", "clusterroles,clusterrolebindings")

        with pytest.raises(SandboxError, match='no matches for kind "ValidatingAdmissionPolicy"'):
            plane.kubectl("apply", "-k", overlay(tmp_path, **RENAMED))
        operator = Install(BareCluster(plane), "platform").start()
        eventually(lambda: operator.reports_guard("missing"))
        assert operator.log.count("ERROR The guard is missing") == 1 and "Kubernetes 1.30 or newer" in operator.log
        assert operator.get("/readyz")[0] == 200
        assert plane.api.call("GET", POD.path())["items"] == []


def test_a_renamed_and_moved_install_is_guarded_and_works(cluster, renamed):
    cluster.create(node("a"), *buffered("web", shape("1"), 2, **HOLD))
    operator = renamed.start()
    cluster.expect("web", readyReplicas=2)
    held = {(each["spec"]["priority"], each["spec"]["containers"][0]["image"]) for each in cluster.pods(PLACEHOLDERS)}
    assert held == {(-10, "mirror/pause:3.10")}
    assert cluster.plane.kubectl("get", "lease", "--namespace=platform", "-o=name").endswith("/capacitybuffer\n")
    eventually(lambda: operator.reports_guard("enforced"))
    assert "WARNING" not in operator.log and "guard" not in operator.log

    explained = cluster.command("explain", "web", "-n", cluster.namespace, "--operator-namespace=platform")
    assert "2 of 2 ready" in explained.stdout and "defaults were used" not in explained.stdout
    with pytest.raises(SandboxError, match="forbidden"):
        cluster.plane.kubectl(
            "create", "deployment", "x", "--image=x", "--namespace=platform", f"--kubeconfig={renamed.kubeconfig}"
        )


@pytest.mark.parametrize(
    ("grant", "guarded"),
    [
        (["clusterrolebinding cluster-admin"], False),
        (["rolebinding cluster-admin"], False),
        (["rolebinding admin"], False),
        (["rolebinding reads-all", "rolebinding edit"], False),
        (["rolebinding infra-capacitybuffer-tenant-a"], True),
        (["rolebinding infra-capacitybuffer-tenant-a", "rolebinding admin"], True),
    ],
)
def test_it_binds_whoever_has_the_role_and_nobody_else(cluster, renamed, grant, guarded):
    def outcome():
        try:
            return cluster.kubectl("create", f"--as={user}", "-f", "-", stdin=json.dumps(pod("p", shape())))
        except SandboxError as error:
            assert "only as a dry run" in str(error)
            return "refused"

    user = f"user-of-{cluster.namespace}"
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    cluster.create(thing("rbac.authorization.k8s.io/v1", "ClusterRole", "reads-all", rules=[everything]))
    for kind, role in map(str.split, grant):
        cluster.kubectl("create", kind, f"{user}-{role}", f"--clusterrole={role}", f"--user={user}")
    assert eventually(outcome) == ("refused" if guarded else "pod/p created\n")


def test_a_second_install_has_its_own_guard_and_the_first_outlives_it(cluster, renamed):
    home, access = cluster.new_namespace(), f"--kubeconfig={cluster.plane.kubeconfig}"
    values = (
        f"namePrefix=second-,installCRD=false,replicas=0,namespaces={{{cluster.namespace}}},networkPolicy.enabled=true,"
        "dashboard.enabled=true,config.placeholders.namespace=second,config.placeholders.priorityClass=second"
    )
    helm("install", "any-name", CHART, access, f"--namespace={home}", f"--set={values}")
    try:
        second = Install(cluster, home)
        cluster.create(node("a"), *buffered("web", shape("1"), 2, **HOLD))
        operator = second.start()
        cluster.expect("web", readyReplicas=2)
        assert len(cluster.pods("second")) == 2
        eventually(lambda: operator.reports_guard("enforced"))
        assert is_refused(second) and is_refused(renamed)
        assert "second-capacitybuffer-dry-run-only" in cluster.plane.kubectl("get", "validatingadmissionpolicy")
    finally:
        helm("uninstall", "any-name", access, f"--namespace={home}")
    assert is_refused(renamed)


SKIP_KUBE_SYSTEM = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
DAMAGE = {
    "no policy": ("validatingadmissionpolicy", None),
    "another user": ("validatingadmissionpolicy", {"matchConditions": [{"name": "nobody", "expression": "false"}]}),
    "only a warning": ("validatingadmissionpolicybinding", {"validationActions": ["Warn"]}),
    "kube-system left out": (
        "validatingadmissionpolicybinding",
        {"matchResources": {"namespaceSelector": {"matchExpressions": [SKIP_KUBE_SYSTEM]}}},
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_check_sees_each_kind_of_damage(cluster, renamed, damage):
    kind, change = DAMAGE[damage]
    try:
        if change:
            cluster.plane.kubectl("patch", kind, POLICY, "--type=merge", f"--patch={json.dumps({'spec': change})}")
        else:
            cluster.plane.kubectl("delete", kind, POLICY)
        eventually(lambda: check_once(renamed) == "missing")
        assert has_no_probe(cluster.plane)
    finally:
        cluster.plane.kubectl("delete", kind, POLICY, "--ignore-not-found")


def test_a_full_quota_neither_hides_the_guard_nor_passes_for_it(cluster, renamed):
    fulls = [
        quota({"pods": "0"}) | {"metadata": {"name": "full", "namespace": n}} for n in (PLACEHOLDERS, "kube-system")
    ]
    cluster.create(*fulls)
    try:
        eventually(lambda: all(cluster.get(each)["status"].get("hard") for each in fulls))
        assert check_once(renamed) == "enforced"
        cluster.plane.kubectl("delete", "validatingadmissionpolicy", POLICY)
        eventually(lambda: check_once(renamed) == "missing")
    finally:
        cluster.delete(*fulls)
