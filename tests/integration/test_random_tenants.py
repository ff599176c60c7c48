"""Whatever tenants do within their rights, they stay within their budgets and leave a bystander alone.

Each seed is a tenant in a namespace of its own, and many take their steps side by side under one operator.
`make tenants` runs 300 seeds, and `make tenants SEEDS=17` runs one.
"""

import contextlib
import os
import time
from collections import Counter

import pytest

from capacitybuffer.model.kinds import BUFFER, POD, POD_TEMPLATE
from capacitybuffer.model.names import BUFFER_ANNOTATION, OUR_STRATEGIES, PREFIX, buffer_id
from capacitybuffer.model.quantity import thousandths
from capacitybuffer.sandbox.api import Api, Refused
from tests.integration.chosen_namespaces import binding
from tests.integration.cluster import eventually
from tests.integration.random_tenant import (
    EDITED_CPU,
    IDLE_NODE,
    QUOTA_CPU,
    RESERVED,
    RandomTenant,
    forbid_the_toleration,
)
from tests.objects import HOLD, buffered, node, quota, shape

FIRST_SEED, _, LAST_SEED = os.environ.get("TENANT_SEEDS", "0-7").partition("-")
SEEDS = range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1)
SIDE_BY_SIDE = 50
STEPS = 8
BUDGET = "300m"
TENANTS = {"matchLabels": {"tier": "team"}}
IN_POOL = {"nodeSelector": {"pool": "small"}}


def cpu_of(template):
    return sum(thousandths(each["resources"]["requests"]["cpu"]) for each in template["spec"]["containers"])


def key_of(body):
    return body["metadata"]["namespace"], body["metadata"]["name"]


def problems(cluster):
    """By namespace, what is over the budget, and what the operator has not dealt with yet."""
    api, found = cluster.plane.api, {}
    held, asked = Counter(), Counter()
    for each in cluster.holders():
        key = tuple(each["metadata"]["annotations"][BUFFER_ANNOTATION].split("/"))
        held[key] += each["spec"]["replicas"] * cpu_of(each["spec"]["template"])
    templates = {key_of(each): each["template"] for each in api.items(POD_TEMPLATE)}
    for each in api.items(BUFFER):
        key, metadata, status = key_of(each), each["metadata"], each.get("status", {})
        if metadata.get("deletionTimestamp") or each["spec"]["provisioningStrategy"] not in OUR_STRATEGIES:
            if status.keys() - {"selector"} or held[key]:  # The CRD has a default for that.
                found[key[0]] = f"{key[1]} is not served, but has {status} and {held[key]}m"
        elif status.get("observedGeneration") != metadata["generation"]:
            found[key[0]] = f"{key[1]} has no answer"
        elif "replicas" in status:
            template = templates.get((key[0], status["podTemplateRef"]["name"]))
            if template is None or cpu_of(template) == thousandths(EDITED_CPU):
                found[key[0]] = f"{key[1]} names an edited or missing template: {status}"
            else:
                asked[key] = status["replicas"] * cpu_of(template)
    charged = Counter()
    for (namespace, _), cpu in (held | asked).items():
        charged[namespace] += cpu
    over = {name: f"it holds or asks for {cpu}m" for name, cpu in charged.items() if cpu > thousandths(BUDGET)}
    return found | over


def new_tenant(cluster, seed, api):
    namespace = cluster.new_namespace(TENANTS["matchLabels"])
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    cluster.create(binding("edit") | {"subjects": subjects}, namespace=namespace)
    cluster.create(quota({"requests.cpu": str(QUOTA_CPU)}), namespace=namespace)
    return RandomTenant(seed, namespace, api, cluster.path)


def remove(cluster, tenants):
    """Empties their namespaces, which is much quicker than deleting them."""
    namespaces = {tenant.namespace for tenant in tenants}
    for each in cluster.plane.api.items(BUFFER):
        if key_of(each)[0] in namespaces and each["metadata"].get("finalizers"):
            with contextlib.suppress(Refused):
                cluster.patch(each, {"metadata": {"finalizers": None}})
    for namespace in namespaces:
        for path in BUFFER.path(namespace), f"/apis/apps/v1/namespaces/{namespace}/daemonsets", POD.path(namespace):
            cluster.call("DELETE", path, {"gracePeriodSeconds": 0})


@pytest.fixture
def policy(cluster):
    paths = forbid_the_toleration(cluster, TENANTS)
    yield
    for path in paths:
        cluster.call("DELETE", path)


@pytest.mark.slice
@pytest.mark.timeout(300 + 3 * len(SEEDS))
def test_no_tenant_passes_its_budget_or_harms_a_bystander(cluster, policy):
    cluster.create(node("small", "8", pods="900", labels=IN_POOL["nodeSelector"]), node("large", "99", pods="900"))
    cluster.create(node(RESERVED, "999", taints=[{"key": RESERVED, "effect": "NoSchedule"}]))
    # The largest node of the bystander's pool, and so its spare one.
    cluster.create(node(IDLE_NODE, "9", pods="900", labels=IN_POOL["nodeSelector"], unschedulable=True))
    cluster.create(*buffered("held", shape("1", **IN_POOL), 2, **HOLD))
    spare = {"annotations": {f"{PREFIX}spare-nodes": "1"}}
    cluster.create(*buffered("spare", shape("1", **IN_POOL), 0, metadata=spare))
    cluster.operator(
        config={"budgets": [{"name": "teams", "namespaceSelector": TENANTS, "eachNamespace": {"cpu": BUDGET}}]}
    )
    cluster.expect("held", readyReplicas=2)
    cluster.expect("spare", replicas=9)
    placeholders = {each["metadata"]["uid"] for each in cluster.placeholders("held")}
    token = cluster.plane.service_account_token(cluster.namespace, "default")
    api = Api(cluster.plane.write_kubeconfig("tenant", {"token": token}))
    cluster.forget_writes()

    def check(tenants):
        def are_within_their_budgets():
            found = problems(cluster)
            of_seeds = {each.seed: (found[each.namespace], each.history) for each in tenants if each.namespace in found}
            if of_seeds:
                time.sleep(len(tenants) / 100)  # Reading everything competes with the operator.
            assert not of_seeds
            return True

        eventually(are_within_their_budgets, 30)
        assert {each["metadata"]["uid"] for each in cluster.placeholders("held")} == placeholders

    for first in range(0, len(SEEDS), SIDE_BY_SIDE):
        tenants = [new_tenant(cluster, seed, api) for seed in SEEDS[first : first + SIDE_BY_SIDE]]
        eventually(lambda last=tenants[-1]: api.call("GET", BUFFER.path(last.namespace)))
        for tenant in tenants:
            tenant.start()
        try:
            for _ in range(STEPS):
                check(tenants)
                for tenant in tenants:
                    tenant.act()
            check(tenants)
        finally:
            remove(cluster, tenants)

    # The audit log also shows what lasted only a moment.
    for write in cluster.writes():
        target, body = write["objectRef"], write.get("requestObject")
        assert not target.get("name", "").startswith(buffer_id((cluster.namespace, "held"))), write
        if target["resource"] == "deployments":
            assert f"'key': '{RESERVED}'" not in str(body), write
        if (target.get("namespace"), target["resource"]) == (cluster.namespace, BUFFER.plural):
            assert "replicas" not in body["status"], write
