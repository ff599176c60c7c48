"""Which nodes kube-scheduler's filters leave for one Pod. It is written to be plainly right, and not to be fast."""

from tests.differential.pods import Pod, amount, meets_a_term


class Node:
    def __init__(self, body):
        self.name, self.labels = body["metadata"]["name"], body["metadata"]["labels"]
        self.taints = body["spec"]["taints"]
        self.allocatable = {name: amount(name, text) for name, text in body["status"]["allocatable"].items()}


class Scheduler:
    """`placed` is always a list of Pods with their nodes, in the order in which they came."""

    def __init__(self, case):
        self._case = case
        self._objects = {(each["kind"], each["metadata"]["name"]): each for each in case.objects}
        self.nodes = [Node(each) for each in case.of_kind("Node")]
        self.running, self._nominated = [], []
        by_name = {node.name: node for node in self.nodes}
        for body in case.of_kind("Pod"):
            pod, status = Pod(body, body["metadata"]["namespace"]), body.get("status", {})
            if "nominatedNodeName" in status:
                self._nominated.append((pod, by_name[status["nominatedNodeName"]]))
            elif status.get("phase") != "Succeeded":
                self.running.append((pod, by_name[body["spec"]["nodeName"]]))

    def suitable_nodes(self, pod):
        """Those that pass the filters which look at no other Pod."""
        return [node for node in self.nodes if pod.selects(node) and pod.tolerates(node) and self._reaches(pod, node)]

    def takes(self, pod, node, placed):
        """A node must pass both with and without the Pods that are nominated to it and rank no lower."""
        ahead = [(other, at) for other, at in self._nominated if at is node and other.priority >= pod.priority]
        if not _nothing_repels(pod, node, placed + ahead) and _checks_pod_affinity(pod, placed):
            return False
        return self._passes(pod, node, placed) and (not ahead or self._passes(pod, node, placed + ahead))

    def mounts(self, pod, node, placed):
        """No filter checks this, but a Pod does not start while its ReadWriteOnce volume is on another node."""
        for name in self._claims_with("ReadWriteOnce", pod):
            in_use_on = {at for other, at in self.running if name in other.shared_volumes}
            may_be_on = in_use_on or {at for other, at in placed if name in other.shared_volumes}
            if may_be_on - {node}:
                return False
        return True

    def _claims_with(self, mode, pod):
        claims = {name: self._objects["PersistentVolumeClaim", name] for name in pod.shared_volumes}
        return {name for name, claim in claims.items() if mode in claim["spec"]["accessModes"]}

    def _passes(self, pod, node, placed):
        here = [other for other, at in placed if at is node]
        return (
            _resources_fit(pod, node, here)
            and _ports_are_free(pod, here)
            and _affinity_is_met(pod, node, placed)
            and all(self._skew_is_allowed(pod, spread, node, placed) for spread in pod.spreads)
            and self._volumes_attach(pod, node, here)
            and self._volumes_are_free(pod, placed)
            and self._devices_are_free(pod, node, here)
        )

    def _skew_is_allowed(self, pod, spread, node, placed):
        if spread.key not in node.labels:
            return False
        counted = [each for each in self.nodes if _counts_for_spread(pod, spread, each)]
        counts = {each.labels[spread.key]: 0 for each in counted}
        for other, at in placed:
            if at in counted and not other.terminating and spread.selects(other):
                counts[at.labels[spread.key]] += 1
        least = min(counts.values()) if len(counts) >= spread.body.get("minDomains", 1) else 0
        return counts.get(node.labels[spread.key], 0) + spread.selects(pod) - least <= spread.body["maxSkew"]

    def _reaches(self, pod, node):
        for claim in pod.own_volumes:
            allowed = self._objects["StorageClass", claim["storageClassName"]].get("allowedTopologies")
            if allowed and not meets_a_term(node, allowed):
                return False
        for name in pod.shared_volumes:
            affinity = self._objects["PersistentVolume", name]["spec"].get("nodeAffinity")
            if affinity and not meets_a_term(node, affinity["required"]["nodeSelectorTerms"]):
                return False
        return True

    def _volumes_attach(self, pod, node, here):
        if not (pod.own_volumes or pod.shared_volumes):
            return True
        (driver,) = self._objects["CSINode", node.name]["spec"]["drivers"]
        shared = {name for other in here for name in other.shared_volumes}
        attached = len(shared) + sum(len(other.own_volumes) for other in here)
        new = len(pod.shared_volumes - shared) + len(pod.own_volumes)
        return not new or "allocatable" not in driver or attached + new <= driver["allocatable"]["count"]

    def _volumes_are_free(self, pod, placed):
        names = self._claims_with("ReadWriteOncePod", pod)
        return not any(names & other.shared_volumes for other, _ in placed)

    def _devices_are_free(self, pod, node, here):
        """Each claim gets the first devices of the slice that suit it."""
        if "resourceClaims" not in pod.spec:
            return True
        if ("ResourceSlice", node.name) not in self._objects:
            return False
        results = [
            result
            for claim in self._case.of_kind("ResourceClaim")
            for result in claim["status"]["allocation"]["devices"]["results"]
        ]
        taken = {result["device"] for result in results if result["pool"] == node.name}
        free = [
            each for each in self._objects["ResourceSlice", node.name]["spec"]["devices"] if each["name"] not in taken
        ]
        for claim in (claim for each in (*here, pod) for claim in each.spec.get("resourceClaims", ())):
            template = self._objects["ResourceClaimTemplate", claim["resourceClaimTemplateName"]]
            request = template["spec"]["spec"]["devices"]["requests"][0]["exactly"]
            chosen = [device for device in free if self._suits(request, device)][: request["count"]]
            if len(chosen) < request["count"]:
                return False
            free = [device for device in free if device not in chosen]
        return True

    def _suits(self, request, device):
        selectors = self._objects["DeviceClass", request["deviceClassName"]]["spec"]["selectors"]
        selectors = selectors + request.get("selectors", [])
        return all(self._case.meanings[each["cel"]["expression"]](device) for each in selectors)


def _resources_fit(pod, node, here):
    return all(
        wanted + sum(other.requests.get(resource, 0) for other in here) <= node.allocatable.get(resource, 0)
        for resource, wanted in pod.requests.items()
    )


def _ports_are_free(pod, here):
    return not any(_clash(ours, theirs) for ours in pod.ports for other in here for theirs in other.ports)


def _clash(one, other):
    addresses = {one.get("hostIP"), other.get("hostIP")}
    same_port = (one["hostPort"], one["protocol"]) == (other["hostPort"], other["protocol"])
    return same_port and (None in addresses or len(addresses) == 1)


def _same_domain(key, one, other):
    return key in one.labels and one.labels[key] == other.labels.get(key)


def _checks_pod_affinity(pod, placed):
    """The scheduler settles this before it looks at nominated Pods, so their anti-affinity alone goes unheeded."""
    repelled = (term.key in at.labels and term.selects(pod) for other, at in placed for term in other.anti_affinity)
    return bool(pod.affinity or pod.anti_affinity) or any(repelled)


def _nothing_repels(pod, node, placed):
    for other, at in placed:
        for owner, target in ((pod, other), (other, pod)):
            for term in owner.anti_affinity:
                if _same_domain(term.key, node, at) and term.selects(target):
                    return False
    return True


def _affinity_is_met(pod, node, placed):
    terms = pod.affinity
    if not terms:
        return True
    if any(term.key not in node.labels for term in terms):
        return False
    anchors = [at for other, at in placed if all(term.selects(other) for term in terms)]
    if any(term.key in at.labels for term in terms for at in anchors):
        return all(any(_same_domain(term.key, node, at) for at in anchors) for term in terms)
    # The first of a group that seeks its own kind may go anywhere.
    return all(term.selects(pod) for term in terms)


def _counts_for_spread(pod, spread, node):
    if any(each.key not in node.labels for each in pod.spreads):
        return False
    if spread.body.get("nodeAffinityPolicy", "Honor") == "Honor" and not pod.selects(node):
        return False
    return spread.body.get("nodeTaintsPolicy", "Ignore") == "Ignore" or pod.tolerates(node)
