"""A live cluster as `plan` would get it from kubectl, and the statuses in it."""

import json

from typer.testing import CliRunner

from capacitybuffer.cli.main import app
from capacitybuffer.model import kinds
from tests.integration.cluster import PLACEHOLDERS

GLOBAL_KINDS = kinds.NODE, kinds.POD, kinds.NAMESPACE, kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS, kinds.DAEMON_SET
NAMESPACED_KINDS = kinds.BUFFER, kinds.POD_TEMPLATE, kinds.QUOTA, kinds.LIMIT_RANGE, *kinds.BUILT_IN_WORKLOADS


def dump(cluster, namespaces):
    places = [(kind, "") for kind in GLOBAL_KINDS] + [(kinds.DEPLOYMENT, PLACEHOLDERS)]
    places += [(kind, namespace) for kind in NAMESPACED_KINDS for namespace in namespaces]
    return [
        item | {"apiVersion": kind.api_version, "kind": kind.name}
        for kind, namespace in places
        for item in cluster.call("GET", kind.path(namespace))["items"]
    ]


def timeless(status):
    conditions = {each["type"]: each | {"lastTransitionTime": None} for each in status["conditions"]}
    return status | {"conditions": conditions}


def answers_in(objects):
    buffers = [each for each in objects if each["kind"] == "CapacityBuffer"]
    # One that is going keeps whatever it was told before.
    staying = [each for each in buffers if not each["metadata"].get("deletionTimestamp")]
    # The CRD gives a buffer a status with a selector before it is answered.
    answered = [each for each in staying if "conditions" in (each.get("status") or {})]
    return {each["metadata"]["name"]: timeless(each["status"]) for each in answered}


def by_plan(objects, folder):
    """The exit code, and each buffer's status."""
    # Without their statuses, so that nothing can be copied.
    bare = [each | {"status": None} if each["kind"] == "CapacityBuffer" else each for each in objects]
    (folder / "dump.json").write_text(json.dumps(bare))
    result = CliRunner().invoke(app, ["plan", "-f", str(folder / "dump.json"), "-o", "json"])
    assert result.exit_code in (0, 1), result.output
    return result.exit_code, answers_in(json.loads(result.stdout)["items"])
