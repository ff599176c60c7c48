"""A control plane with the operator's manifests installed, and a log of what the operator writes."""

import contextlib

import yaml

from capacitybuffer.sandbox.binaries import control_plane_binaries
from capacitybuffer.sandbox.control_plane import ControlPlane
from tests.integration.cluster import OPERATOR_USER

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Request", "users": [OPERATOR_USER], "verbs": ["create", "update", "patch", "delete"]}],
}


@contextlib.contextmanager
def audited_plane(folder, *more_flags):
    (folder / "policy.yaml").write_text(yaml.safe_dump(AUDIT_POLICY))
    flags = f"--audit-policy-file={folder / 'policy.yaml'}", f"--audit-log-path={folder / 'audit.log'}"
    with ControlPlane(control_plane_binaries(), (*flags, *more_flags)) as plane:
        plane.audit_log = folder / "audit.log"
        plane.install()
        plane.controllers = plane.start_controllers()
        yield plane
