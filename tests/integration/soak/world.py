"""A small busy cluster, the edits that its users make, and what must be true of it once it has settled."""

import contextlib
import itertools

from capacitybuffer.model.kinds import BUFFER, POD, POD_TEMPLATE
from capacitybuffer.model.names import BUFFER_LABEL, PLACEHOLDER_PODS, buffer_id, managed_template_name
from capacitybuffer.sandbox.api import Refused
from tests.integration.cluster import PLACEHOLDERS
from tests.integration.dumps import answers_in, by_plan, dump
from tests.objects import HOLD, apart, buffer, buffered, node, pod, quota, shape, spread, template, term, workload

SHARED = {"pool": "shared"}
NAMES = [f"b{number}" for number in range(12)]


class World:
    def __init__(self, cluster, chance, folder):
        self.cluster, self.chance, self.folder = cluster, chance, folder
        self.namespaces = [cluster.namespace, cluster.new_namespace(), cluster.new_namespace()]
        self._numbers = itertools.count()
        self._nodes, self._pods, self._present = [], [], set()
        self._untouched = None
        # Nobody edits these or their node, so nothing about them may change, even for a moment.
        cluster.create(node("still", labels={"pool": "still"}))
        on_its_node = shape("1", labels={"app": "still"}, nodeSelector={"pool": "still"})
        cluster.create(*buffered("a-held", on_its_node, 2, **HOLD), *buffered("a-short", on_its_node, 5))
        cluster.create(quota({"pods": "20"}), namespace=self.namespaces[1])
        for _ in range(6):
            self.add_node()
        for name in NAMES:
            cluster.create(template(name, self._unit(name)), namespace=self._namespace_of(name))
            cluster.create(workload(name, self._unit(name)), namespace=self._namespace_of(name))
            self.add_or_remove_buffer(name)

    def change(self):
        """Some edits to buffers, and some churn."""
        edits = self.resize, self.resize, self.reshape, self.switch_strategy, self.add_or_remove_buffer, self.scale
        for _ in range(3):
            self.chance.choice(edits)(self.chance.choice(NAMES))
        for _ in range(3):
            self.chance.choice([self.replace_pod, self.replace_pod, self.replace_node, self.cordon, self.requota])()

    def add_or_remove_buffer(self, name):
        namespace = self._namespace_of(name)
        if name in self._present:
            self.cluster.delete(buffer(name), namespace=namespace)
        else:
            size = {"replicas": self.chance.randint(0, 5), **self.chance.choice([{}, HOLD])}
            of_workload = buffer(name, kind="Deployment", percentage=150, **size)
            self.cluster.create(self.chance.choice([buffer(name, **size), of_workload]), namespace=namespace)
        self._present ^= {name}

    def resize(self, name):
        self._patch_buffer(name, {"replicas": self.chance.randint(0, 8)})

    def switch_strategy(self, name):
        strategy = self.chance.choice([PLACEHOLDER_PODS, "buffer.x-k8s.io/active-capacity"])
        self._patch_buffer(name, {"provisioningStrategy": strategy})

    def reshape(self, name):
        unit = self._unit(name)
        unit["spec"] = {"affinity": None, "topologySpreadConstraints": None} | unit["spec"]
        self._patch(template(name, {}), {"template": unit})
        self._patch(workload(name, unit), {"spec": {"template": unit}})

    def scale(self, name):
        self._patch(workload(name, shape()), {"spec": {"replicas": self.chance.randint(0, 2)}})

    def requota(self):
        change = {"spec": {"hard": {"pods": str(self.chance.randint(12, 30))}}}
        self.cluster.call("PATCH", self.cluster.path(quota({}), self.namespaces[1]), change)

    def add_node(self):
        number = next(self._numbers)
        self._nodes.append(node(f"n{number}", "6", labels=SHARED | {"zone": f"z{number % 3}"}))
        self.cluster.create(self._nodes[-1])

    def replace_node(self):
        gone = self._nodes.pop(self.chance.randrange(len(self._nodes)))
        self.cluster.delete(gone)
        # The Pod collector would take a minute.
        for each in self.cluster.plane.api.items(POD, query=f"fieldSelector=spec.nodeName={gone['metadata']['name']}"):
            self._delete_pod(each["metadata"]["namespace"], each["metadata"]["name"])
        self.add_node()

    def cordon(self):
        self.cluster.patch(self.chance.choice(self._nodes), {"spec": {"unschedulable": self.chance.random() < 0.3}})

    def replace_pod(self):
        """Through the scheduler, so it may preempt a placeholder."""
        self._pods.append(f"p{next(self._numbers)}")
        self.cluster.create(pod(self._pods[-1], shape("1", labels={"app": "stranger"}, nodeSelector=SHARED)))
        if len(self._pods) > 6:
            self._delete_pod(self.cluster.namespace, self._pods.pop(0))

    def check_settled(self):
        """Fails until every status is what `plan` says of the cluster, with the placeholders that it calls for."""
        objects = dump(self.cluster, self.namespaces)
        statuses = answers_in(objects)
        assert statuses.keys() == self._present | {"a-held", "a-short"}
        for name, planned in by_plan(objects, self.folder)[1].items():
            assert statuses[name] == planned, name
        buffers = [each for each in objects if each["kind"] == BUFFER.name]
        self._check_placeholders(buffers, [each for each in objects if _namespace(each) == PLACEHOLDERS])
        managed = {_name(each) for each in objects if each["kind"] == POD_TEMPLATE.name}
        assert managed - {*NAMES, "a-held", "a-short"} <= set(map(managed_template_name, self._present))
        return objects

    def check_nothing_is_high(self):
        """Fails until every size is right and no count is above `plan`'s. A rise may still be held back."""
        objects = dump(self.cluster, self.namespaces)
        statuses = answers_in(objects)
        for name, planned in by_plan(objects, self.folder)[1].items():
            assert name in statuses and statuses[name].get("replicas") == planned.get("replicas"), name
            assert statuses[name].get("readyReplicas", 0) <= planned.get("readyReplicas", 0), name
        return objects

    def check_untouched(self, objects):
        """Not once rewritten, and not one placeholder replaced."""
        held = buffer_id((self.cluster.namespace, "a-held"))
        versions = [each["metadata"]["resourceVersion"] for each in objects if _is_still(each)]
        pods = {each["metadata"]["uid"] for each in objects if each["kind"] == POD.name and _holder(each) == held}
        self._untouched = self._untouched or (versions, pods)
        assert (versions, pods) == self._untouched and len(pods) == 2

    def _check_placeholders(self, buffers, held):
        holding = [each for each in buffers if each["spec"].get("provisioningStrategy") == PLACEHOLDER_PODS]
        statuses = {buffer_id((_namespace(each), _name(each))): each["status"] for each in holding}
        assert {_holder(each) for each in held} <= statuses.keys(), "placeholders have leaked"
        for holder, status in statuses.items():
            pods = [each for each in held if each["kind"] == POD.name and _holder(each) == holder]
            bound = [each for each in pods if each["spec"].get("nodeName")]
            seen = [
                (_name(each), each["spec"].get("nodeName"), each["metadata"].get("deletionTimestamp")) for each in pods
            ]
            assert status["readyReplicas"] <= len(bound) and len(pods) == status["replicas"], f"{seen}: {status}"

    def _unit(self, name):
        rules = [{}, {}, {"affinity": apart(term(app=name))}, {"topologySpreadConstraints": [spread(app=name)]}]
        cpu = self.chance.choice(["250m", "500m", "1"])
        return shape(cpu, labels={"app": name}, nodeSelector=SHARED, **self.chance.choice(rules))

    def _namespace_of(self, name):
        return self.namespaces[NAMES.index(name) % len(self.namespaces)]

    def _patch(self, body, change):
        self.cluster.call("PATCH", self.cluster.path(body, self._namespace_of(_name(body))), change)

    def _patch_buffer(self, name, spec):
        if name in self._present:
            self._patch(buffer(name), {"spec": spec})

    def _delete_pod(self, namespace, name):
        with contextlib.suppress(Refused):
            self.cluster.call("DELETE", POD.path(namespace, name), {"gracePeriodSeconds": 0})


def _name(body):
    return body["metadata"]["name"]


def _namespace(body):
    return body["metadata"].get("namespace")


def _holder(body):
    return body["metadata"].get("labels", {}).get(BUFFER_LABEL)


def _is_still(body):
    return body["kind"] == BUFFER.name and _name(body).startswith("a-")
