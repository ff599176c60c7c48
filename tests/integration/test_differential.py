"""Our readyReplicas against the number of Pods that the real kube-scheduler binds."""

import os
import time

import pytest

from tests.integration.cluster import eventually
from tests.integration.scenarios import RULES, scenario
from tests.objects import buffered, condition, pod

CASES = int(os.environ.get("DIFFERENTIAL_CASES", 2 * len(RULES)))


def count_bound(cluster, name, pod_shape, most):
    """One Pod at a time: when one is refused, so is every identical one after it."""
    for number in range(most):
        body = pod(f"{name}-{number}", pod_shape)
        cluster.create(body)
        while not (verdict := condition(cluster.get(body)["status"], "PodScheduled")):
            time.sleep(0.005)
        if verdict["status"] != "True":
            cluster.delete(body)
            return number
    return most


@pytest.mark.parametrize("seed", range(CASES))
def test_the_scheduler_binds_what_we_report(cluster, operator, seed):
    other = cluster.new_namespace({"team": "b"})
    case = scenario(seed, other)
    cluster.create(*case.nodes)
    for body, elsewhere, fate in case.pods:
        path = cluster.path(body, other if elsewhere else None)
        cluster.call("POST", path.rpartition("/")[0], body)
        if fate == "terminating":
            cluster.call("DELETE", path, {"gracePeriodSeconds": 600})
        elif fate == "finished":
            cluster.call("PATCH", path + "/status", {"status": {"phase": "Succeeded"}})
    names = [f"b{number}" for number in range(len(case.buffers))]
    for name, (pod_shape, size) in zip(names, case.buffers, strict=True):
        cluster.create(*buffered(name, pod_shape, size))
        cluster.expect(name, ReadyForProvisioning="Resolved")

    def settled():
        before = [cluster.status(name)["readyReplicas"] for name in names]
        time.sleep(0.4)
        return before == [cluster.status(name)["readyReplicas"] for name in names] and before

    reported = eventually(settled)
    bound = [count_bound(cluster, name, *each) for name, each in zip(names, case.buffers, strict=True)]
    print(f"{'exact' if case.exact else 'order-dependent'}: reported {reported}, bound {bound}")
    if case.exact:
        assert reported == bound, case.rules
    else:
        assert all(ours <= theirs for ours, theirs in zip(reported, bound, strict=True)), case.rules
