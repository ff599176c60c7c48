"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import json
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import yaml

from capacitybuffer.model.kinds import BUFFER, POD
from capacitybuffer.model.names import OPERATOR, OPERATOR_NAMESPACE
from capacitybuffer.sandbox.api import Api, Refused
from capacitybuffer.sandbox.binaries import SandboxError
from capacitybuffer.sandbox.processes import Process, free_ports, wait_until

# No kubelet reports in, so the node life-cycle controller, which would mark every node lost, is left out.
CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,endpoint,endpointslice,garbagecollector,job,namespace,"
    "podgc,replicaset,replicationcontroller,resourcequota,serviceaccount,statefulset,"
    "persistentvolumeclaim-protection-controller,persistentvolume-protection-controller,resourceclaim-controller"
)


def shipped(name: str) -> Path:
    """`crds`, `manifests` or `examples`: from the checkout if this is one, since a packaged copy would go stale."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parents[1]
    return (checkout if (checkout / "operator" / package.name) == package else package / "shipped") / name


def run_kubectl(binaries: Path, kubeconfig: Path, *arguments: str | Path, stdin: str = "") -> str:
    fixed = binaries / "kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl'}"
    done = subprocess.run([*fixed, *arguments], input=stdin, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise SandboxError(f"kubectl {arguments[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def _refusal(api: Api, method: str, path: str, body: object = None) -> str:
    try:
        api.call(method, path, body)
    except Refused as refused:
        return str(refused)
    return ""


class ControlPlane:
    def __init__(self, binaries: Path, server_flags: Sequence[str] = ()) -> None:
        self.binaries = binaries
        self._server_flags = server_flags
        self._token = secrets.token_hex(16)
        self.etcd_port, self._peer_port, self.port = free_ports(3)
        self._processes: list[Process] = []
        self.kubelets: Process | None = None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="capacitybuffer-"))
        self.certificate = self.folder / "apiserver.crt"
        self.key = self.folder / "apiserver.key"
        try:
            (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
            self.kubeconfig = self.write_kubeconfig("admin", {"token": self._token})
            self.start_etcd()
            self.start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # The data is thrown away, so there is nothing to shut down gently for.
        for process in reversed(self._processes):
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Process:
        """An `environment` stands in for the whole of ours."""
        try:
            process = Process(name, command, self.folder / f"{name}-{secrets.token_hex(3)}.log", environment)
        except OSError as error:
            raise SandboxError(f"cannot start {name}: {error}") from None
        return self.adopt(process)

    def adopt(self, process: Process) -> Process:
        """Has the process end with the control plane."""
        self._processes.append(process)
        return process

    def stop(self, process: Process) -> None:
        process.kill()
        self._processes.remove(process)

    def check(self) -> None:
        for process in self._processes:
            process.check()

    def start_api_server(self) -> None:
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=TaintNodesByCondition",
            # The server makes its own key pair here first, and the same key can sign tokens.
            f"--cert-dir={self.folder}",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            *self._server_flags,
        )
        wait_until("the API server", self._answers)

    def start_controllers(self) -> list[Process]:
        """Starts the scheduler and the controller manager, and the simulated kubelets that run placeholders."""
        command = sys.executable, "-P", "-m", "capacitybuffer.sandbox.kubelet", self.kubeconfig
        self.kubelets = self.kubelets or self.spawn("the simulated kubelets", command)
        return self.start_control_loops()

    def start_control_loops(self, *manager_flags: str) -> list[Process]:
        """Starts only the scheduler and the controller manager, for a cluster whose kubelets are real."""
        shared = f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        quick = "--kube-api-qps=500", "--kube-api-burst=500"
        return [
            self._start("kube-scheduler", *shared, *quick),
            self._start("kube-controller-manager", *shared, *quick, f"--controllers={CONTROLLERS}", *manager_flags),
        ]

    def install(self) -> None:
        """All of `manifests` but the Deployment, whose place a local process takes. Returns once it is in force."""
        objects = list(yaml.safe_load_all(self.kubectl("kustomize", shipped("manifests"))))
        items = [each for each in objects if each["kind"] not in ("Deployment", "PodDisruptionBudget")]
        # On the server's side, so that kubectl need not fetch the schemas first.
        flags = "--server-side", "--force-conflicts", "--validate=false"
        self.kubectl("apply", *flags, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        (pod_spec,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
        as_operator = Api(self._operator_kubeconfig())
        wait_until("the CRD and the operator's role", lambda: not _refusal(as_operator, "GET", BUFFER.path()))
        # The server loads policies once a second. With a resourceVersion, a Pod that slips past is still not stored.
        probe = {"metadata": {"name": "probe", "resourceVersion": "1"}, "spec": pod_spec}
        wait_until(
            "the admission policy",
            lambda: "ValidatingAdmissionPolicy" in _refusal(as_operator, "POST", POD.path(OPERATOR_NAMESPACE), probe),
        )

    def service_account_token(self, namespace: str = OPERATOR_NAMESPACE, name: str = OPERATOR) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.api.call("POST", path, {"spec": {"expirationSeconds": 30 * 86400}})["status"]["token"])

    def start_operator(
        self, *arguments: str | Path, kubeconfig: Path | None = None, environment: Mapping[str, str] | None = None
    ) -> Process:
        """Under the shipped ServiceAccount, unless a kubeconfig says otherwise."""
        kubeconfig = kubeconfig or self._operator_kubeconfig()
        command = sys.executable, "-P", "-m", "capacitybuffer", "run", f"--kubeconfig={kubeconfig}", *arguments
        return self.spawn("the operator", command, environment)

    def write_kubeconfig(self, name: str, user: dict[str, object], port: int | None = None) -> Path:
        cluster = {"server": f"https://127.0.0.1:{port or self.port}", "certificate-authority": str(self.certificate)}
        path = self.folder / f"{name}.kubeconfig"
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path.write_text(yaml.safe_dump(content))
        return path

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return run_kubectl(self.binaries, self.kubeconfig, *arguments, stdin=stdin)

    def _operator_kubeconfig(self) -> Path:
        return self.write_kubeconfig(OPERATOR, {"token": self.service_account_token()})

    def _start(self, program: str, *flags: str) -> Process:
        return self.spawn(program, [self.binaries / program, *flags])

    def start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self._peer_port))
        self.etcd = self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            f"--quota-backend-bytes={8 * 2**30}",
        )

    def _answers(self) -> bool:
        self.api_server.check()
        self.etcd.check()
        if not self.key.exists():
            return False
        try:
            self.api = Api(self.kubeconfig)
            self.api.call("GET", "/api/v1/namespaces/default")
            return self.api.is_ready()
        except (OSError, Refused):
            return False
