"""A pool's first node, from before it exists until the real DaemonSet controller and scheduler have had their turn."""

from tests.integration.cluster import eventually
from tests.objects import buffered, daemon_set, message, node, pod, shape

IN_POOL = {"nodeSelector": {"pool": "batch"}}


def test_a_daemon_set_takes_its_room_once_and_none_if_it_cannot_be_bound(cluster):
    pool = {"name": "batch", "labels": {"pool": "batch"}, "allocatable": {"cpu": 4, "memory": "16Gi"}}
    cluster.operator(config={"nodePools": [pool]})
    agent = daemon_set("agent", shape("2", labels={"app": "agent"}, **IN_POOL), cluster.namespace)
    cluster.create(agent, *buffered("web", shape("1", **IN_POOL), 8))
    eventually(lambda: "needs about 4 more nodes in pool batch" in message(cluster.status("web")))
    cluster.expect("web", readyReplicas=0, Ready="WaitingForCapacity")

    cluster.create(node("a", labels={"pool": "batch"}))
    eventually(lambda: len(cluster.bound()) == 1)
    cluster.expect("web", readyReplicas=2)

    # It fits the node and has a class, so only the scheduler's refusal can show that its room need not be kept.
    absent = {"name": "absent", "persistentVolumeClaim": {"claimName": "absent"}}
    stuck = shape("1", labels={"app": "stuck"}, volumes=[absent], priorityClassName="system-node-critical", **IN_POOL)
    stuck_agent = daemon_set("stuck", stuck, cluster.namespace)
    cluster.create(stuck_agent)
    eventually(lambda: any(each["status"].get("conditions") for each in cluster.pods(query="labelSelector=app=stuck")))
    cluster.create(pod("tenant", shape("1"), "a"))
    cluster.expect("web", readyReplicas=1)
    cluster.delete(agent, stuck_agent)
