"""One test's view of the shared control plane."""

import contextlib
import itertools
import json
import time
import urllib.error
import urllib.request

import yaml

from capacitybuffer import timing
from capacitybuffer.model.kinds import BUFFER, DEPLOYMENT, NODE, POD
from capacitybuffer.model.names import BUFFER_LABEL, OPERATOR, buffer_id
from capacitybuffer.sandbox.api import Refused
from capacitybuffer.sandbox.processes import free_ports
from capacitybuffer.sandbox.simulation import play_kubelet
from tests import objects
from tests.integration.launcher import launch, run_command

PLACEHOLDERS = "capacitybuffer-placeholders"
OPERATOR_USER = "system:serviceaccount:capacitybuffer-system:capacitybuffer"
_GLOBAL = (
    "Node",
    "Namespace",
    "Class",
    "Configuration",
    "Definition",
    "ClusterRole",
    "ClusterRoleBinding",
    "PersistentVolume",
    "ResourceSlice",
    "FlowSchema",
)
SHORT_WAITS = {
    "RISE_BACK_OFF": timing.BackOff(0.125, 0.25),
    "REFUSAL_RETRY": 0.3,
    "DISCOVERY_LIFETIME": 0.2,
    "REJECTED_DRY_RUN_BACK_OFF": timing.BackOff(0.25, 1.0),
    "FAILED_PLACEHOLDER_BACK_OFF": timing.BackOff(0.5, 300.0),
}
"""Shorter values for the back-offs that only spare the API server."""
SHIPPED_WAITS = {name: getattr(timing, name) for name in SHORT_WAITS}
"""For the tests of how soon the operator recovers."""
_numbers = itertools.count()


def eventually(check, seconds=20):
    """Waits until `check` returns something true without failing an assertion."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except (AssertionError, Refused, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 1.1, 0.1)


def http_get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Operator:
    def __init__(self, process, port):
        self.process = process
        self.port = port

    def get(self, path):
        return http_get(self.port, path)

    def wait_ready(self):
        eventually(lambda: self.process.check() or self.get("/readyz")[0] == 200, 40)
        return self

    @property
    def leads(self):
        return "capacitybuffer_leader 1.0" in self.get("/metrics")[1]

    def reports_guard(self, state):
        return f'capacitybuffer_guard{{state="{state}"}} 1.0' in self.get("/metrics")[1]

    @property
    def log(self):
        return self.process.log.read_text()


class Cluster:
    def __init__(self, plane):
        self.plane = plane
        self.operators = []
        self._namespaces = []
        self._global_paths = []
        self._audit_from = 0
        self.namespace = self.new_namespace()
        self.forget_writes()

    def call(self, *arguments):
        return self.plane.api.call(*arguments)

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl(*arguments, f"--namespace={self.namespace}", **options)

    def new_namespace(self, labels=None):
        name = f"test-{next(_numbers)}"
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels or {}}})
        with contextlib.suppress(Refused):
            self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        self._namespaces.append(name)
        return name

    def path(self, body, namespace=None):
        kind, api_version = body["kind"], body["apiVersion"]
        namespace = namespace or body["metadata"].get("namespace") or self.namespace
        scope = "" if kind.endswith(_GLOBAL) else f"/namespaces/{namespace}"
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        return f"/{'apis' if '/' in api_version else 'api'}/{api_version}{scope}/{plural}/{body['metadata']['name']}"

    def create(self, *bodies, namespace=None):
        for body in bodies:
            path = self.path(body, namespace)
            self.call("POST", path.rpartition("/")[0], body)
            if body["kind"].endswith(_GLOBAL):
                self._global_paths.append(path)

    def get(self, body):
        return self.call("GET", self.path(body))

    def patch(self, body, change, subresource=""):
        return self.call("PATCH", self.path(body) + subresource, change)

    def delete(self, *bodies, namespace=None):
        for body in bodies:
            self.call(
                "DELETE", self.path(body, namespace), {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            )

    def operator(
        self, *arguments, config=None, kubeconfig=None, wait=True, durations=None, starts_at=None, forked=True
    ):
        """`durations` replaces more constants of `capacitybuffer.timing`, and `starts_at` sets the operator's clock."""
        (port,) = free_ports(1)
        if config:
            path = self.plane.folder / f"config-{port}.yaml"
            path.write_text(yaml.safe_dump(config))
            arguments += (f"--config={path}",)
        kubeconfig = kubeconfig or self.plane.write_kubeconfig(OPERATOR, {"token": self.plane.service_account_token()})
        arguments = "run", f"--kubeconfig={kubeconfig}", f"--http-address=127.0.0.1:{port}", *arguments
        process = launch(self.plane, arguments, SHORT_WAITS | (durations or {}), starts_at, forked)
        self.operators.append(operator := Operator(process, port))
        return operator.wait_ready() if wait else operator

    def command(self, *arguments, kubeconfig=None):
        return run_command([*arguments, f"--kubeconfig={kubeconfig or self.plane.kubeconfig}"], self.plane.folder)

    def status(self, name, namespace=None):
        return self.call("GET", BUFFER.path(namespace or self.namespace, name)).get("status", {})

    def expect(self, name, namespace=None, seconds=20, **wanted):
        """Waits for status fields, and for reasons by condition type. Returns the status."""

        def check():
            status = self.status(name, namespace)
            found = {key: objects.reason(status, key) if key[0].isupper() else status.get(key) for key in wanted}
            assert found == wanted, status
            return True

        eventually(check, seconds)
        return self.status(name, namespace)

    def pods(self, namespace=None, query=""):
        return self.plane.api.items(POD, namespace or self.namespace, query)

    def bound(self, namespace=None):
        return [pod for pod in self.pods(namespace) if pod["spec"].get("nodeName")]

    def placeholders(self, name, namespace=None):
        return self.pods(PLACEHOLDERS, f"labelSelector={BUFFER_LABEL}={buffer_id((namespace or self.namespace, name))}")

    def holders(self):
        return self.plane.api.items(DEPLOYMENT, PLACEHOLDERS)

    def run_kubelets(self):
        play_kubelet(self.plane.api)

    def events(self, name):
        return self.call("GET", f"/api/v1/namespaces/{self.namespace}/events?fieldSelector=involvedObject.name={name}")[
            "items"
        ]

    def forget_writes(self):
        self._audit_from = self.plane.audit_log.stat().st_size

    def writes(self):
        """What the operator has asked to change since `forget_writes`, less dry runs and its Lease."""
        with self.plane.audit_log.open() as log:
            log.seek(self._audit_from)
            entries = [json.loads(line) for line in log if line.endswith("\n")]
        return [e for e in entries if "dryRun" not in e["requestURI"] and e["objectRef"]["resource"] != "leases"]

    def clear(self):
        """Remove all that the test has made, so far as it could affect another."""
        for namespace in (*self._namespaces, PLACEHOLDERS):
            for path in (
                BUFFER.path(namespace),
                DEPLOYMENT.path(namespace),
                f"/apis/apps/v1/namespaces/{namespace}/replicasets",
            ):
                with contextlib.suppress(Refused):
                    self.call("DELETE", path)
            self.call("DELETE", POD.path(namespace), {"gracePeriodSeconds": 0})
        self.call("DELETE", NODE.path())
        for path in filter(lambda path: "/nodes/" not in path, self._global_paths):
            with contextlib.suppress(Refused):
                self.call("DELETE", path)
        for namespace in self._namespaces:
            with contextlib.suppress(Refused):
                self.call("DELETE", f"/api/v1/namespaces/{namespace}")
        self._namespaces, self._global_paths = [], []


@contextlib.contextmanager
def cleared_afterwards(cluster):
    """Ends the test's operators and removes its objects. None of those operators may have logged a traceback."""
    yield cluster
    for operator in cluster.operators:
        cluster.plane.stop(operator.process)
        print(operator.log)
    cluster.clear()
    with contextlib.suppress(Refused):
        cluster.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/capacitybuffer-system/leases/capacitybuffer")
    assert not any("Traceback" in operator.log for operator in cluster.operators)
