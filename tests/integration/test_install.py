"""The manifests, the chart, and what they let the operator do."""

import contextlib
import json
import re
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from capacitybuffer.loader.config_file import parse_config
from capacitybuffer.model.kinds import POD
from capacitybuffer.sandbox.api import Api, Refused
from capacitybuffer.sandbox.binaries import SandboxError, fetch
from capacitybuffer.sandbox.processes import free_ports
from tests.integration.cluster import OPERATOR_USER, PLACEHOLDERS, eventually, http_get
from tests.manifests import MANIFESTS, by_identity, chart, helm, only
from tests.objects import HOLD, buffer, buffered, node, pod, quota, shape, thing, workload
from tests.smoke import check_installation


@pytest.mark.parametrize(
    ("folder", "values"),
    [
        (".", []),
        ("base", ["installCRD=false"]),
        ("overlays/vke", ["config.activeCapacity=placeholder-pods"]),
        ("overlays/namespaced", ["namespaces={team-a}"]),
    ],
)
def test_kustomize_and_helm_agree_and_the_server_accepts_both(cluster, folder, values):
    if "namespaced" in folder:
        cluster.create(thing("v1", "Namespace", "team-a"))
    kustomized, charted = by_identity(cluster.plane.kubectl("kustomize", MANIFESTS / folder)), chart(*values)
    access = "Role", "Binding", "Policy", "ServiceAccount", "PriorityClass"
    assert only(kustomized, *access) == only(charted, *access)
    configs = []
    for objects in (kustomized, charted):
        assert bool(only(objects, "Definition")) == (folder != "base")
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects.values())})
        cluster.plane.kubectl(
            "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-", stdin=listed
        )
        ((deployment,), (config,)) = only(objects, "Deployment").values(), only(objects, "ConfigMap").values()
        # The namespace enforces restricted Pod Security, which only a Pod is checked against.
        probe = json.dumps(pod("probe", deployment["spec"]["template"], namespace="capacitybuffer-system"))
        cluster.plane.kubectl("create", "--dry-run=server", "-f", "-", stdin=probe)
        configs.append(parse_config(config["data"]["config.yaml"].encode(), folder))
    assert configs[0] == configs[1]


def test_the_chart_installs_under_other_names_and_uninstalls(cluster, reinstall):
    cluster.plane.kubectl(
        "delete",
        "clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding",
        *(f"capacitybuffer-{name}" for name in ("cluster", "tenant", "scalables", "view", "edit", "dry-run-only")),
        "capacitybuffer-sandbox-events",
        "--ignore-not-found",
    )
    home, access = cluster.new_namespace(), f"--kubeconfig={cluster.plane.kubeconfig}"
    values = "installCRD=false,replicas=0,config.placeholders.namespace=spare,config.placeholders.priorityClass=spare"
    helm(
        "install",
        "cb",
        MANIFESTS / "chart",
        access,
        f"--namespace={home}",
        f"--set={values},namespaces={{{cluster.namespace}}}",
    )
    try:
        ignored = cluster.new_namespace()
        cluster.create(node("a"), *buffered("web", shape("1"), 2, **HOLD))
        cluster.create(*buffered("web", shape("1"), 2), namespace=ignored)
        config = yaml.safe_load(
            cluster.get(thing("v1", "ConfigMap", "capacitybuffer-config", metadata={"namespace": home}))["data"][
                "config.yaml"
            ]
        )
        kubeconfig = cluster.plane.write_kubeconfig("helm", {"token": cluster.plane.service_account_token(home)})
        flags = f"--namespace={cluster.namespace}", "--leader-elect", f"--leader-elect-namespace={home}"
        operator = cluster.operator(*flags, config=config, kubeconfig=kubeconfig)
        cluster.expect("web", readyReplicas=2)
        assert (len(cluster.pods("spare")), cluster.status("web", ignored)) == (2, {})
        assert "WARNING" not in operator.log
    finally:
        helm("uninstall", "cb", access, f"--namespace={home}")


def test_the_service_account_can_do_no_harm(cluster):
    def as_operator(*arguments, body=None):
        return cluster.kubectl(f"--as={OPERATOR_USER}", *arguments, stdin=json.dumps(body))

    cluster.create(workload("web", shape()), thing("v1", "Secret", "key"), thing("v1", "ConfigMap", "settings"))
    as_operator("create", "--dry-run=server", "-f", "-", body=pod("p", shape()))
    with pytest.raises(SandboxError, match="only as a dry run"):
        as_operator("create", "-f", "-", body=pod("p", shape()))
    for command in (
        "get secret key",
        "get secrets",
        "get configmap settings",
        "scale deployment web --replicas=9",
        "label deployment web a=b",
        "delete deployment web",
        "create deployment new --image=x",
    ):
        with pytest.raises(SandboxError, match=r"(?i)forbidden"):
            as_operator(*command.split())
    with pytest.raises(SandboxError, match="PodSecurity"):
        cluster.plane.kubectl(
            "create", "-f", "-", stdin=json.dumps(pod("p", shape(hostNetwork=True), namespace=PLACEHOLDERS))
        )


def test_the_policy_is_in_force_as_soon_as_the_sandbox_is_installed(cluster, reinstall):
    def refused():
        body = pod("p", shape())
        try:
            as_operator.call("POST", POD.path(cluster.namespace), body)
        except Refused as refusal:
            assert "only as a dry run" in str(refusal)
            return True
        cluster.delete(body)
        return False

    as_operator = Api(cluster.plane.write_kubeconfig("operator", {"token": cluster.plane.service_account_token()}))
    for _ in range(2):
        cluster.plane.kubectl("delete", "validatingadmissionpolicybinding", "capacitybuffer-dry-run-only")
        eventually(lambda: not refused())
        cluster.plane.install()
        assert refused()
    assert cluster.pods("capacitybuffer-system") == []


@pytest.mark.parametrize(("role", "may_create"), [("view", False), ("edit", True), ("admin", True)])
def test_the_user_roles_aggregate(cluster, role, may_create):
    def may(verb, subresource=""):
        about = {
            "namespace": cluster.namespace,
            "verb": verb,
            "group": "autoscaling.x-k8s.io",
            "resource": "capacitybuffers",
        }
        review = {"spec": {"user": "someone", "resourceAttributes": about | {"subresource": subresource}}}
        return cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--user=someone")
    eventually(lambda: may("list"))
    assert (may("create"), may("patch", "scale"), may("patch", "status")) == (may_create, may_create, False)


def test_the_smoke_tests_that_kind_runs(cluster):
    cluster.create(node("a"))
    cluster.operator("--leader-elect")
    check_installation(cluster.plane.kubectl)


@contextlib.contextmanager
def prometheus(plane, operator, folder):
    """A real one, which scrapes the operator and has our rules."""
    (port,) = free_ports(1)
    job = {
        "job_name": "operator",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{operator.port}"]}],
    }
    config = {"rule_files": [str(MANIFESTS / "monitoring/alerts.yaml")], "scrape_configs": [job]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    flags = f"--config.file={folder / 'prometheus.yaml'}", f"--storage.tsdb.path={folder / 'data'}"
    process = plane.spawn(
        "prometheus", [fetch(["prometheus"]) / "prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"]
    )

    def ask(path, **parameters):
        code, text = http_get(port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert code == 200, text
        return json.loads(text)["data"]

    try:
        yield ask
    finally:
        plane.stop(process)


def test_alerts_and_the_dashboard_query_what_is_served(cluster, tmp_path):
    def samples():
        return [s for family in text_string_to_metric_families(operator.get("/metrics")[1]) for s in family.samples]

    cluster.create(node("a", type="small"), *buffered("web", shape("1500m", "1Gi"), 3))
    cluster.create(*buffered("held", shape("1"), 0, provisioningStrategy="capacitybuffer.operator/placeholder-pods"))
    prices = {"nodePrices": [{"instanceType": "small", "hour": 1, "currency": "USD"}]}
    operator = cluster.operator("--log-format=json", config=prices)
    eventually(lambda: sum(s.name == "capacitybuffer_ready_units" for s in samples()) == 2)
    served = samples()
    values = {(s.name, s.labels.get("resource")): s.value for s in served if s.labels.get("name") == "web"}
    assert values["capacitybuffer_desired_resources", "cpu"] == 4.5
    assert values["capacitybuffer_ready_resources", "memory"] == 2 * 2**30

    rules = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
    panels = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())["panels"]
    queries = [rule["expr"] for rule in rules] + [target["expr"] for panel in panels for target in panel["targets"]]
    for query in queries:
        labels = {label for group in re.findall(r"by \((.*?)\)", query) for label in group.split(", ")}
        labels.update(re.findall(r"(\w+)=~?\"", query))
        for name in re.findall(r"capacitybuffer_\w+", query) or [None]:
            assert any(s.name == name and labels <= s.labels.keys() for s in served), query
    with prometheus(cluster.plane, operator, tmp_path) as ask:
        eventually(lambda: ask("query", query='capacitybuffer_guard{state="enforced"} == 1')["result"], 40)
        answers = {query: ask("query", query=query.replace("$namespace", ".*"))["result"] for query in queries}
        assert len(ask("rules")["groups"][0]["rules"]) == len(rules)

        cluster.create(quota({"requests.cpu": "1"}), *buffered("off", shape("100m"), 0))
        cluster.expect("off", Ready="BufferEmpty")
        (cut_to_zero,) = (rule["expr"] for rule in rules if rule["alert"] == "CapacityBufferCutToZero")
        cut = eventually(lambda: ask("query", query=cut_to_zero)["result"])
        assert [each["metric"]["name"] for each in cut] == ["web"]
    assert [rule["alert"] for rule in rules if answers[rule["expr"]]] == ["CapacityBufferShort"]
    assert answers[panels[0]["targets"][0]["expr"]][0]["value"][1] == "3"

    cluster.delete(buffer("web"))
    eventually(lambda: not any(s.labels.get("name") == "web" for s in samples()))
    assert all(json.loads(line)["level"] == "info" for line in operator.log.splitlines())
