import compileall
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import capacitybuffer

pytest.register_assert_rewrite("tests.integration.cluster")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

TESTS = Path(__file__).parent
WITH_A_CONTROL_PLANE = ("integration", "installation", "standalone/test_sandbox.py")


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch):
    """Tests touch no cluster that they did not start."""
    monkeypatch.setenv("KUBECONFIG", "/nonexistent/kubeconfig")
    for name in ("KUBERNETES_SERVICE_HOST", "POD_NAMESPACE", "COLUMNS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


def pytest_configure(config):
    # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source anew.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(capacitybuffer.__file__).parent, quiet=2)
    # A test's etcd is thrown away, and its Go programs have memory to spare.
    os.environ.update(ETCD_UNSAFE_NO_FSYNC="true", GOGC="200")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist=loadgroup`, one worker runs the tests that need a control plane while the others run the rest."""
    for item in items:
        if any(item.path.is_relative_to(TESTS / place) for place in WITH_A_CONTROL_PLANE):
            item.add_marker(pytest.mark.xdist_group("plane"))


def pytest_runtest_setup(item):
    """Lowers the CPU priority of workers whose tests need no control plane, since those that do take far longer."""
    if hasattr(item.config, "workerinput") and not item.get_closest_marker("xdist_group"):
        os.nice(19)


def pytest_collection_finish():
    """The imported modules stay to the end, so the property tests need not have them scanned for garbage."""
    gc.freeze()
